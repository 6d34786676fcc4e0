"""Trying the stack out. Each probe has a process of its own, which may abort or hang, and notes each step first."""

import contextlib
import ctypes
import importlib
import importlib.util
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from ascendbench.cann import Cann
from ascendbench.cann.install import find_install
from ascendbench.errors import StackError
from ascendbench.health.environment import problem, version_of
from ascendbench.health.findings import Finding
from ascendbench.health.readings import Reading
from ascendbench.health.sensors import DriverError, Sensors
from ascendbench.runtime.inventory import Inventory, take_inventory

_NEEDED_BY_TORCH_NPU = ("libascendcl.so", "libhccl.so", "libacl_op_compiler.so", "libge_runner.so", "libgraph.so")
_MISMATCH = "Install a torch_npu and a CANN, with its operator package, that torch_npu's release notes list together."


class Progress(msgspec.Struct):
    """What a probe has found so far. It is saved before each step, so that a crash or a hang names that step."""

    step: str = "Starting Python"
    """What it is doing. This is empty once it has finished."""
    fix: str = "Check the Python environment."
    began: dict[str, float] = {}
    """When each step began, by `time.monotonic`. The empty step is the end."""
    findings: list[Finding] = []
    versions: dict[str, str | None] = {}
    inventory: Inventory | None = None
    readings: list[Reading] = []


Step = Callable[[str, str], None]


def _libraries(progress: Progress, step: Step) -> None:
    install = find_install()
    for name in _NEEDED_BY_TORCH_NPU:
        fix = f"Run `source {install.set_env}`; if that has been done, install the full CANN toolkit."
        step(f"Loading {name}", fix)
        try:
            ctypes.CDLL(name)
        except OSError as error:
            raise StackError(f"{name} does not load: {error}.", fix) from error


def _devices(progress: Progress, step: Step) -> None:
    step("Listing the devices", "Check that `npu-smi info` works, and that CANN's version fits the driver's.")
    progress.inventory = take_inventory(Cann())
    progress.versions = progress.inventory.versions


def _sensors(progress: Progress, step: Step) -> None:
    step("Reading the cards", "Check that `npu-smi info` works.")
    try:
        progress.readings = Sensors().read()
    except DriverError as error:
        progress.findings.append(problem("sensors", error.cause, error.fix))
    except StackError as error:  # a denial
        progress.findings.append(problem("sensors", error.cause, error.fix, "warning"))


def _compiler(progress: Progress, step: Step) -> None:
    """CANN compiles some operators with Python packages of its own. When those fail, all that shows is 500001."""
    if importlib.util.find_spec("tbe") is None:
        return
    step("Importing CANN's tbe package", "Reinstall CANN.")
    try:
        importlib.import_module("tbe")
    except ModuleNotFoundError as error:
        raise StackError(
            f"CANN's compiler needs the package {error.name}.", f"Install {error.name} with pip."
        ) from error
    except Exception as error:
        if "numpy" in str(error).lower() and not (version_of("numpy") or "1.").startswith("1."):
            cause = f"This CANN cannot use NumPy {version_of('numpy')}: {error}"
            raise StackError(cause, "Run `pip install 'numpy<2'`.") from error
        raise


def _torch(progress: Progress, step: Step) -> None:
    step("Importing torch", "Reinstall torch.")
    import torch

    progress.versions["C++11 ABI"] = str(int(torch.compiled_with_cxx11_abi()))
    step("Importing torch_npu", _MISMATCH)
    importlib.import_module("torch_npu")
    step("Running an operator", _MISMATCH)
    values = torch.arange(8, dtype=torch.float32)
    if not torch.equal((values.to("npu:0") * 2).cpu(), values * 2):
        raise StackError("Doubling a small vector gives a wrong result.", _MISMATCH)
    atb = os.environ.get("ATB_HOME_PATH")
    if atb:
        step("Loading NNAL's libatb.so", "Install the NNAL of this CANN's version, and source it with torch's C++ ABI.")
        ctypes.CDLL(str(Path(atb, "lib/libatb.so")))


PROBES = {"libraries": _libraries, "devices": _devices, "sensors": _sensors, "compiler": _compiler, "torch": _torch}


def _main(name: str, file: Path) -> None:
    progress = Progress()

    def step(what: str, fix: str) -> None:
        progress.step, progress.fix = what, fix
        progress.began[what] = time.monotonic()
        file.with_suffix(".new").write_bytes(msgspec.json.encode(progress))
        file.with_suffix(".new").replace(file)

    try:
        PROBES[name](progress, step)
    except StackError as error:
        progress.findings.append(problem(name, error.cause, error.fix))
    except Exception as error:
        line = f"{type(error).__name__}: {error}".splitlines()[0]
        progress.findings.append(problem(name, f"{progress.step} fails: {line}", progress.fix))
    with contextlib.suppress(OSError):
        step("", "")


if __name__ == "__main__":
    _main(sys.argv[1], Path(sys.argv[2]))
