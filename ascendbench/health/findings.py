"""What is wrong, whose fault it is, and what to do. Judging a reading is a pure function."""

from collections.abc import Iterator
from typing import Literal

import msgspec

from ascendbench.health.readings import Reading

HOT, TOO_HOT = 90, 100
UNSUPPORTED = "This card or driver does not offer it."
_ISOLATE = "Take the card out of service, and send this report to the vendor."


class Finding(msgspec.Struct):
    name: str
    severity: Literal["error", "warning"]
    cause: Literal["environment", "hardware"]
    message: str
    fix: str
    device: int | None = None

    def __str__(self) -> str:
        return f"{self.message} {self.fix}"


def _state(reading: Reading) -> Iterator[tuple[str, bool, str, str]]:
    """Each with its name, whether it is an error, and its fix."""
    if reading.health == "Missing":
        yield (
            "health",
            True,
            "is listed by the driver, and is not there",
            f"Power-cycle the host. If it stays away: {_ISOLATE}",
        )
    elif reading.health not in (None, "OK") or reading.errors:
        codes = f": {'; '.join(reading.errors)}" if reading.errors else ""
        fix = f"Look the code up: `npu-smi info -t health -i {reading.card or 0} -c {reading.chip or 0}`."
        yield (
            "health",
            reading.health not in (None, "OK", "Warning"),
            f"reports the health {reading.health}{codes}",
            fix,
        )
    if reading.double_bit_errors:
        yield (
            "ecc",
            True,
            f"has counted {reading.double_bit_errors} uncorrectable memory errors since it started",
            _ISOLATE,
        )
    elif reading.isolated_pages:
        yield (
            "ecc",
            False,
            f"has isolated {reading.isolated_pages} bad pages of memory",
            "Watch whether the number grows.",
        )
    if (reading.temperature or 0) >= HOT:
        yield (
            "temperature",
            (reading.temperature or 0) >= TOO_HOT,
            f"is at {describe_heat(reading)}",
            "Check fans and airflow.",
        )
    if reading.pcie and reading.best_pcie and reading.pcie != reading.best_pcie:
        message = f"has a PCIe link of {reading.pcie}, and can do {reading.best_pcie}"
        yield "pcie", False, message, "Unless its slot can do no more, reseat the card."


def describe_heat(reading: Reading) -> str:
    """An idle card lowers its clock too, so that alone says nothing."""
    clock = f", with its clock at {reading.mhz} of {reading.rated_mhz} MHz" if reading.mhz and reading.rated_mhz else ""
    return f"{reading.temperature:g} C{clock}"


def judge_reading(reading: Reading) -> list[Finding]:
    return [
        Finding(name, "error" if is_error else "warning", "hardware", f"Device {reading.id} {what}.", fix, reading.id)
        for name, is_error, what, fix in _state(reading)
    ]


def denials(readings: list[Reading]) -> list[Finding]:
    """One for each reason why readings are missing, but for the card's not having such a sensor."""
    reasons: dict[str, dict[str, None]] = {}
    for name, reason in (item for reading in readings for item in reading.unread.items()):
        reasons.setdefault(reason, {})[name] = None
    return [
        Finding("readings", "warning", "environment", f"Not read: {', '.join(names)}.", reason)
        for reason, names in reasons.items()
        if reason != UNSUPPORTED
    ]
