"""A worker process: a pytest of its own that collects the tests, opens its devices, and runs what it is told to."""

import faulthandler
import importlib
import signal
import traceback
from multiprocessing.connection import Connection
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.backends.registry import make_devices
from ascendbench.harness import advice
from ascendbench.harness.machine.numa import bind_near
from ascendbench.harness.workers import protocol
from ascendbench.processes.child import inherited_descriptors

if TYPE_CHECKING:
    pass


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

    from ascendbench.harness.plugin.worker_session import WorkerSession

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
