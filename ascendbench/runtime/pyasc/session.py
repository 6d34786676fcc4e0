"""The state behind pyasc's functions: which library is loaded, and which devices and objects are open."""

import atexit
import contextlib
import ctypes
import functools
import os
import shutil
import tempfile
import threading
from typing import Any, TypeVar

from ascendbench.cann import Cann
from ascendbench.cann.calls import RtCalls
from ascendbench.runtime.contexts import Device
from ascendbench.runtime.pyasc.types import UsageError
from ascendbench.runtime.resources import Resource, run_all, whole_number
from ascendbench.runtime.root import Runtime
from ascendbench.runtime.streams import Stream

DEFAULT_DEVICE = 0
_Owned = TypeVar("_Owned", bound=Resource)


def number(value: Any, what: str, least: int = 0, most: int = 2**31 - 1) -> int:
    """Converts an int, a ctypes integer or a member of any enum to an int within the bounds, or raises `UsageError`."""
    try:
        return whole_number(getattr(value, "value", value), what, least, most)
    except (TypeError, ValueError) as error:
        raise UsageError(str(error)) from None


def address(handle: Any, what: str) -> int:
    """Converts an int, a `c_void_p`, a ctypes pointer or array, or bytes to an address, or raises `UsageError`."""
    if isinstance(handle, bytes | ctypes.Array | ctypes._Pointer | ctypes.c_char_p):
        handle = ctypes.cast(handle, ctypes.c_void_p)  # type: ignore[arg-type]
    return number(handle, what, 1, 2**64 - 1)


class Session:
    """The process's one library, its open devices, and the objects behind the handles that callers hold."""

    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.model = False
        self.soc: Any = "Ascend910B1"
        self.acl: Runtime | None = None
        self.loaded: RtCalls | None = None
        self.devices: dict[int, Device] = {}
        self.default_streams: dict[int, Stream] = {}
        self._objects: dict[int, Resource] = {}
        self._thread = threading.local()

    def choose(self, model: bool, soc: Any) -> None:
        """Chooses the simulator of a SoC, or the hardware. Raises if another library is loaded already."""
        with self.lock:
            wanted = str(getattr(soc, "value", soc)) if model else None
            if self.loaded is not None and self.loaded.cann.simulated_soc != wanted:
                now = self.loaded.cann.simulated_soc
                raise RuntimeError(
                    f"this process has loaded {f'the simulator of {now}' if now else 'the runtime for hardware'}, and "
                    "cannot switch; call use_npu, use_model and set_soc_version before anything else"
                )
            self.model, self.soc = model, soc

    @property
    def calls(self) -> RtCalls:
        """Loads the library. One that finds no device does not count, so that the simulator can still be chosen."""
        with self.lock:
            if self.loaded is None:
                calls = RtCalls(Cann(simulated_soc=str(getattr(self.soc, "value", self.soc)) if self.model else None))
                if self.model:
                    _give_simulator_a_log_folder()
                if not calls.aclrtGetDeviceCount():
                    raise RuntimeError("rtGetDeviceCount gives 0")
                self.loaded = calls
                atexit.register(self._at_exit, os.getpid())
            return self.loaded

    def open(self, index: int) -> Device:
        """Returns the device, and opens it the first time."""
        with self.lock:
            if index not in self.devices:
                self.devices[index] = Device(None, self.calls, index)
            return self.devices[index]

    def select(self, index: int) -> Device:
        """Makes the device the calling thread's, and returns it."""
        device = self.open(index)
        device.make_current()
        self._thread.device = device
        return device

    @property
    def selected(self) -> Device | None:
        """Returns the calling thread's device, or None if it has none that is open."""
        device: Device | None = getattr(self._thread, "device", None)
        return None if device is None or device.closed else device

    @property
    def device(self) -> Device:
        """Returns the calling thread's device, and selects the default one if it has none."""
        return self.selected or self.select(DEFAULT_DEVICE)

    def reset(self, index: int) -> None:
        """Closes the device and everything on it, if it is open."""
        with self.lock:
            if device := self.devices.pop(index, None):
                try:
                    device.close()
                finally:
                    self.forget_closed()

    def reset_all(self) -> None:
        """Closes every open device."""
        run_all([functools.partial(self.reset, index) for index in list(self.devices)])

    def _at_exit(self, process: int) -> None:
        if process == os.getpid():
            with contextlib.suppress(RuntimeError):
                self.reset_all()

    def keep(self, resource: Resource) -> ctypes.c_void_p:
        """Remembers an object, and returns the handle that callers know it by."""
        with self.lock:
            self._objects[resource._handle] = resource
        return ctypes.c_void_p(resource._handle)

    def find(self, kind: type[_Owned], handle: int) -> _Owned | None:
        """Returns the open object of that kind with that handle, or None."""
        found = self._objects.get(handle)
        return found if isinstance(found, kind) and not found.closed else None

    def get(self, kind: type[_Owned], handle: Any, what: str) -> _Owned:
        """Returns the open object of that kind with that handle, or raises a `UsageError` that names `what`."""
        found = self.find(kind, address(handle, what))
        if found is None:
            raise UsageError(
                f"{address(handle, what):#x} is not {what} that is live: it was released, or made elsewhere"
            )
        return found

    def all(self, kind: type[_Owned]) -> list[_Owned]:
        """Lists the open objects of that kind."""
        with self.lock:
            return [each for each in self._objects.values() if isinstance(each, kind) and not each.closed]

    def release(self, resource: Resource) -> None:
        """Closes an object, and forgets it and what was made from it."""
        with self.lock:
            for each in (resource, *resource._children):
                self._objects.pop(each._handle, None)
        resource.close()

    def forget_closed(self) -> None:
        """Forgets the objects that were closed together with their device or binary."""
        self._objects = {handle: each for handle, each in self._objects.items() if not each.closed}


def _give_simulator_a_log_folder() -> None:
    """Sets a folder for the simulator's logs, which would otherwise fill the working directory."""
    folder = os.environ.get("CAMODEL_LOG_PATH", "").strip()
    if not folder:
        folder = tempfile.mkdtemp(prefix="ascendbench-simulator-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
    os.makedirs(folder, exist_ok=True)
    os.environ["CAMODEL_LOG_PATH"] = os.path.abspath(folder)


SESSION = Session()
