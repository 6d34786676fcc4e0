"""A worker process: a pytest of its own that collects the tests, opens its devices, and runs what it is told to."""

import faulthandler
import importlib
import signal
import traceback
from collections.abc import Sequence
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.harness import advice, protocol
from ascendbench.harness.numa import bind_near
from ascendbench.processes.child import inherited_descriptors
from ascendbench.runtime.inventory import Card

if TYPE_CHECKING:
    from ascendbench.backends.device import Device

_DEVICE_CLASSES = {
    "cpu": ("device", "Device"),
    "cuda": ("cuda", "CudaDevice"),
    "npu": ("npu", "NpuDevice"),
    "acl": ("acl", "AclDevice"),
}


def _why_torch_fails(backend: str) -> protocol.Refused | None:
    for module in ("torch", "torch_npu") if backend == "npu" else ("torch",):
        try:
            importlib.import_module(module)
        except Exception as error:
            cause: BaseException = error
            while cause.__cause__:  # torch wraps whatever torch_npu raised
                cause = cause.__cause__
            absent = isinstance(cause, ModuleNotFoundError) and cause.name == module
            fix = f"Install {module}, as the README describes." if absent else advice.BROKEN_STACK
            line = traceback.format_exception_only(cause)[-1].strip().splitlines()[0]
            return protocol.Refused(f"Importing {module} fails: {line}", fix)
    return None


def make_devices(backend: str, cards: Sequence[Card]) -> dict[int, "Device"]:
    """Of the cards that this process sees, by their ids."""
    module, name = _DEVICE_CLASSES[backend]
    device_class = getattr(importlib.import_module(f"ascendbench.backends.{module}"), name)
    devices = {card.id: device_class(card.id, card.name, index) for index, card in enumerate(cards)}
    for card in cards:
        devices[card.id].busy = bool(card.processes)
    return devices


def _main(descriptor: int) -> None:
    faulthandler.enable()
    faulthandler.register(signal.SIGUSR1)
    connection = Connection(descriptor)
    assignment = protocol.receive_order(connection)
    assert isinstance(assignment, protocol.Assignment)
    if len(assignment.cards) == 1:
        bind_near(assignment.cards[0].bus_id)  # before torch starts any thread
    if refusal := _why_torch_fails(assignment.backend):
        protocol.send(connection, refusal)
        return

    import pytest

    from ascendbench.harness.worker_session import WorkerSession

    devices = make_devices(assignment.backend, assignment.cards)
    log = Path(assignment.log)
    # What C code prints goes to the log and not to pytest, so that it survives a crash.
    own_args = ["--capture=sys", "--color=no", "--verbosity=-2", f"--basetemp={log.with_suffix('')}"]
    session = WorkerSession(connection, assignment, devices)
    if pytest.main([*assignment.pytest_args, *own_args], plugins=[session]) == pytest.ExitCode.USAGE_ERROR:
        lines = log.read_text(errors="replace").partition("ERROR: ")[2].strip()
        protocol.send(connection, protocol.Refused(lines))


if __name__ == "__main__":
    _main(inherited_descriptors()[0])
