"""Describing the emulated machine for the report, so that a history can tell two of them apart."""

from ascendbench.emulator.machine import DEFAULT_RATES, Machine
from ascendbench.results.model import Emulation

# A history is there to show what a new seed or a new stack changes, so these do not make another machine.
_NOT_OF_THE_MACHINE = ("seed", "cann", "driver")


def _parse(encoded: str) -> dict[str, str]:
    return {name: value for name, _, value in (word.partition("=") for word in encoded.split())}


def describe_emulation(encoded: str) -> Emulation:
    """Gives the settings that `Machine.encode` wrote, and which of them differ from their defaults.

    The defaults are those of the same SoC and CANN. So a setting that a later release adds needs no entry here.
    """
    actual = _parse(encoded)
    defaults = _parse(Machine(soc=actual["soc"], cann=actual["cann"]).encode())
    # A planted fault has no default, and so is left out.
    settings = {name: actual[name] for name in defaults if name in actual and name not in _NOT_OF_THE_MACHINE}
    return Emulation(settings=settings, chosen=[name for name, value in settings.items() if value != defaults[name]])


def modelled_rates(encoded: str | None) -> dict[str, float] | None:
    """Gives the rates of the emulator's modelled clock. It gives None for the real clock, and for no emulator."""
    settings = _parse(encoded or "")
    return {name: float(settings[name]) for name in DEFAULT_RATES} if settings.get("modelled") == "1" else None
