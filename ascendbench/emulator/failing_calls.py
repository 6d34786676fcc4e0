"""Calls of CANN that the user has asked to fail, with `--emulator-fail`."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from ascendbench.cann.prototypes import prototypes
from ascendbench.emulator.exports import exported_names
from ascendbench.errors import InputError

MAX_FAILING_CALLS = 16  # MAX_FAILURES of calls.c
_MAX_COUNT = 2**31 - 1


class FailingCall(NamedTuple):
    """Each process's `nth` call of `function` fails."""

    function: str
    nth: int

    def __str__(self) -> str:
        return f"{self.function}={self.nth}"


def parse_failing_call(text: str) -> FailingCall:
    """Reads `FUNCTION[=N]`. Raises InputError if CANN has no such function, or N is no count."""
    function, equals, nth = (part.strip() for part in text.partition("="))
    is_known = function in prototypes() or function in exported_names()
    is_count = nth.isdecimal() and len(nth) <= len(str(_MAX_COUNT)) and 0 < int(nth) <= _MAX_COUNT
    if not is_known or (equals and not is_count):
        raise InputError(
            f"the call to fail, {text!r}, is not one of CANN's functions with a count, as in aclrtMalloc=3"
        )
    return FailingCall(function, int(nth or 1))


def describe_unfired(failing_calls: Iterable[str], state: Path) -> str | None:
    """Says which of the planted failures no process has met, or gives None if all have happened.

    `state` is the folder that was given to `emulator_environment`. Ask after the machine's processes have ended.
    """
    planted = dict.fromkeys(map(parse_failing_call, failing_calls))
    unfired = [str(call) for call in planted if not (state / f"failed-{call.function}-{call.nth}").exists()]
    if not unfired:
        return None
    return (
        f"--emulator-fail {', '.join(unfired)} never happened: no process called that function so often. "
        "Name a function that the program calls, or a smaller count."
    )
