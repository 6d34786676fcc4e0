"""Choosing the library, and devices and streams."""

from typing import Any

from ascendbench.runtime import profiling, root, streams
from ascendbench.runtime.pyasc.session import DEFAULT_DEVICE, SESSION, address, number
from ascendbench.runtime.pyasc.types import DeviceInfoType, DeviceModuleType, Stream

_SIMULATOR_CONTROL_ADDRESS = 255086295400448


def use_npu(custom_lib_prefix: str | None = None) -> None:
    """The default. `custom_lib_prefix` has no effect, here as in pyasc: ASCEND_HOME_PATH chooses the install."""
    SESSION.choose(False, SESSION.soc)


def use_model(custom_lib_prefix: str | None = None) -> None:
    """The install's simulator of `get_soc_version()`."""
    SESSION.choose(True, SESSION.soc)


def set_soc_version(soc_version: Any) -> None:
    """A SoC's name, or a member of pyasc's `Platform`."""
    SESSION.choose(SESSION.model, soc_version)


def get_soc_version() -> Any:
    return SESSION.soc


def is_model() -> bool:
    return SESSION.model


def is_initialized() -> bool:
    return SESSION.loaded is not None


def unavailable_reason() -> str | None:
    """Why the library does not load or finds no device. None if it does."""
    try:
        _ = SESSION.calls
    except RuntimeError as error:
        return str(error)
    return None


def is_available() -> bool:
    return unavailable_reason() is None


def current_platform() -> str:
    return SESSION.calls.aclrtGetSocName()


def acl_init() -> int:
    """Joins ACL if another library has started it. The simulator has no ACL."""
    with SESSION.lock:
        if not SESSION.model and (SESSION.acl is None or SESSION.acl.closed):
            SESSION.acl = root.Runtime()
    return 0


def acl_finalize() -> int:
    """Resets the devices opened here, and ends ACL if `acl_init` started it and nothing else uses it."""
    with SESSION.lock:
        SESSION.reset_all()
        if SESSION.acl is not None:
            SESSION.acl.close()
            root.end_acl_if_unused()
    return 0


class _NpuUtils(profiling.Reporter):
    acl_init = staticmethod(acl_init)
    acl_finalize = staticmethod(acl_finalize)


def npu_utils() -> _NpuUtils:
    if SESSION.model:
        raise RuntimeError("the simulator has no profiler to report to")
    return _NpuUtils(SESSION.calls)


def check_device_handle(device_id: int) -> None:
    number(device_id, "a device id")


def default_device() -> int:
    return DEFAULT_DEVICE


def device_count() -> int:
    return int(SESSION.calls.aclrtGetDeviceCount())


def current_device() -> int:
    return SESSION.device.index


def set_device(device_id: int) -> None:
    SESSION.select(number(device_id, "a device id"))


def _named_or_current(device_id: int | None) -> int:
    """Opens nothing."""
    if device_id is not None:
        return number(device_id, "a device id")
    return SESSION.selected.index if SESSION.selected else DEFAULT_DEVICE


def reset_device(device_id: int | None = None) -> None:
    SESSION.reset(_named_or_current(device_id))


def device_info(module_type: DeviceModuleType, info_type: DeviceInfoType, device_id: int | None = None) -> int:
    question = number(module_type, "the module type"), number(info_type, "the info type")
    return int(SESSION.calls.rtGetDeviceInfo(_named_or_current(device_id), *question))


def synchronize_device() -> None:
    SESSION.device.synchronize()


def create_stream(priority: int = 0) -> Stream:
    return SESSION.keep(SESSION.device.stream(number(priority, "a stream's priority", most=7)))


def current_stream(device_id: int | None = None) -> Stream:
    device = SESSION.device  # first, so that opening another does not leave the thread on that one
    with SESSION.lock:
        if device_id is not None:
            device = SESSION.open(number(device_id, "a device id"))
        stream = SESSION.default_streams.get(device.index)
        if stream is None or stream.closed:
            stream = SESSION.default_streams[device.index] = device.stream()
        return SESSION.keep(stream)


def destroy_stream(stream_handle: Stream | None) -> None:
    if stream_handle is not None:
        SESSION.release(SESSION.get(streams.Stream, stream_handle, "a stream"))


class _Borrowed(streams.Stream):
    """Another library's stream on the current device, such as torch_npu's. Its owner synchronises and destroys it."""

    def _drain(self) -> None:
        pass

    def _release(self, handle: int) -> None:
        pass


def stream_of(stream_handle: Stream | None) -> streams.Stream:
    handle = address(current_stream() if stream_handle is None else stream_handle, "a stream")
    stream = SESSION.find(streams.Stream, handle)
    if stream is None or (isinstance(stream, _Borrowed) and stream._scope is not SESSION.device):
        SESSION.keep(stream := _Borrowed(SESSION.device, handle))
    return stream


def synchronize(stream_handle: Stream | None = None, timeout: int = 0) -> None:
    """`timeout` is in milliseconds; 0 is no limit."""
    limit = number(timeout, "the timeout in milliseconds")
    stream = stream_of(stream_handle)
    if limit:  # a time-out is a RuntimeError here, like any other status
        with stream._scope.current():
            SESSION.calls.aclrtSynchronizeStreamWithTimeout(stream.handle, limit)
    else:
        stream.synchronize()


def set_pro_switch(
    command_type: profiling.Command, device_id: int | None = None, conf: int = profiling.DEFAULT_SWITCHES
) -> None:
    command = profiling.Command(number(command_type, "the command", most=max(profiling.Command)))
    with SESSION.device.current():
        profiling.switch(SESSION.calls, command, _named_or_current(device_id), conf)


def c2c_ctrl_addr() -> int:
    return _SIMULATOR_CONTROL_ADDRESS if SESSION.model else SESSION.device.control_address()


def current_tick() -> int | None:
    """The simulator's clock; None on hardware."""
    return int(SESSION.device._calls._ZN9tm_engine7tm_timeEv()) if SESSION.model else None


def call_print_interface(workspace: Any, size: int, stream_handle: Stream | None, kernel_name: str) -> None:
    """Prints what a kernel wrote to its debugging workspace."""
    arguments = address(workspace, "the workspace"), number(size, "its size", 1, 2**63), stream_of(stream_handle).handle
    SESSION.device._call("_ZN3Adx19AdumpPrintWorkSpaceEPKvmPvPKc", *arguments, kernel_name)
