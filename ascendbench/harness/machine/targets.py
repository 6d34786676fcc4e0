"""Choosing what to run on, and the environment that its processes get."""

import importlib.util
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from ascendbench.cann.install import HOME_VARIABLES, driver_folder, usual_homes
from ascendbench.emulator.compiler import compiler
from ascendbench.emulator.environment import emulator_environment
from ascendbench.emulator.machine import VARIABLE
from ascendbench.harness.config.settings import Settings
from ascendbench.runtime.inventory import VISIBLE_DEVICES, Card

_BACKENDS = {"npu": "npu", "emulator": "npu", "cuda": "cuda", "cpu": "cpu"}
_VISIBILITY = {"npu": VISIBLE_DEVICES, "cuda": "CUDA_VISIBLE_DEVICES"}
_VARIABLES = (*HOME_VARIABLES, "ASCEND_OPP_PATH", VISIBLE_DEVICES, "ASCEND_VISIBLE_DEVICES")
_HUAWEI = "0x19e5"
_NPU_PRODUCTS = "0xd"  # Huawei's network cards, management chips and Kunpeng bridges have other device ids
_SILENCERS = ("TORCH_NPU_WARNING_DISABLE", "TORCH_NPU_DISABLED_WARNING", "RANK")  # each hides the fall-back warning
_TORCHRUNS = ("TORCHELASTIC_RUN_ID", "TORCHELASTIC_USE_AGENT_STORE", "WORLD_SIZE", "LOCAL_RANK")


class Target(NamedTuple):
    name: str
    reason: str

    @property
    def backend(self) -> str:
        return _BACKENDS[self.name]

    @property
    def emulated(self) -> bool:
        """As far as can be told before the discover has asked the libraries."""
        return self.name == "emulator" or (self.name == "npu" and VARIABLE in os.environ)


def ascend_signs(environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> Iterator[str]:
    yield from (f"{variable} is set" for variable in _VARIABLES if variable in environ)
    paths = [*root.glob("dev/davinci*"), driver_folder(root), root / "etc/ascend_install.info"]
    yield from (f"{path} exists" for path in [*paths, *usual_homes(environ, root)] if os.path.lexists(path))
    for device in root.glob("sys/bus/pci/devices/*"):
        try:
            vendor, product = ((device / name).read_text().strip() for name in ("vendor", "device"))
        except OSError:
            continue
        if vendor == _HUAWEI and product.startswith(_NPU_PRODUCTS):
            yield f"PCI device {device.name} is an Ascend NPU"


def choose_target(settings: Settings, environ: Mapping[str, str] = os.environ, root: Path = Path("/")) -> Target:
    if settings.target != "auto":
        return Target(settings.target, "it was named")
    if settings.emulator_options_given:
        return Target("emulator", f"{settings.emulator_options_given[0]} was given")
    if sign := next(ascend_signs(environ, root), None):
        return Target("npu", sign)
    if not importlib.util.find_spec("torch_npu"):
        return Target("cpu", "nothing suggests an Ascend machine, and the emulator needs torch_npu")
    if not compiler():
        return Target("cpu", "nothing suggests an Ascend machine, and the emulator needs a C compiler")
    return Target("emulator", "nothing suggests an Ascend machine, and torch_npu and a C compiler are here")


def target_environment(target: Target, settings: Settings, scratch: Path) -> dict[str, str]:
    environment = {name: value for name, value in os.environ.items() if name not in (*_SILENCERS, *_TORCHRUNS)}
    environment["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "1" if target.backend == "npu" else "0"
    environment["TORCH_NPU_FALLBACK_CPU_DISABLE"] = "1"
    environment.setdefault("HYPOTHESIS_STORAGE_DIRECTORY", str(scratch / "hypothesis"))
    if target.name == "emulator":
        environment.update(emulator_environment(settings.machine(), scratch))
    return environment


def restrict(environment: Mapping[str, str], target: Target, cards: Sequence[Card]) -> dict[str, str]:
    """For a process that sees only `cards`, so that no slip, ours or a test's, can touch another card."""
    variable = _VISIBILITY.get(target.backend)
    if variable is None:
        return dict(environment)
    listed = environment[variable].split(",") if variable in environment else None
    return {**environment, variable: ",".join(listed[card.index] if listed else str(card.index) for card in cards)}
