"""What to do about a failure, and how to repeat it."""

import shlex

from ascendbench.results.causes import LINK_SYMPTOMS, NOT_REPEATED, UNTRIED, Attribution
from ascendbench.results.model import OF_SPEED, Cause, Check, Report, Symptom

_FOR_CAUSE: dict[Cause, str] = {
    "card": "Read `npu-smi info` and the logs under ~/ascend/log. If this card fails again, take it out of service.",
    "link": "No single card is shown to be at fault. Check the link between these cards: cable, switch and slots.",
    "host": "No card is at fault. Look at the host: free memory, disk space, other load, and `dmesg` for a kill.",
    "stack": "No card is at fault. Check that the driver, CANN and torch_npu fit each other: run `ascendbench doctor`.",
    "check": "No card is at fault. Fix the check; its traceback or its figures are in the report.",
}
_FOR_RULE = {
    "slot": "Its slot, riser or PCIe switch is narrower than the other cards'. Move the card to a slot like theirs.",
    "shared": "Another process has used this card, and may have slowed it. To tell, stop that process and run again.",
    UNTRIED: "It was not tried again, so it may be the card or the check. To tell, repeat it.",
    NOT_REPEATED: "Tried again alone, it did not fail on this card and pass on another. The check may depend on a "
    "file or on its neighbours, or the card may fail only now and then. To tell, run `ascendbench run burn memory`.",
}
_ALL_SLOW = (
    "It may be these cards, the host or the stack. To tell, run the same check on another machine with this stack."
)
_FOR_UNKNOWN: dict[Symptom | None, str] = {
    "internal": "This is a fault in ascendbench itself, and not in the machine. Please report it with the traceback.",
    "absent": "A card may have failed, or only be hidden. Compare `npu-smi info` with `lspci -d 19e5:` on the host.",
    "out_of_device_memory": "Either the check needs more memory than the card has, or another process holds some. "
    "`npu-smi info` lists what is in use.",
}
_BUILT_IN_ERROR = (
    "No card is at fault. The stack differs from what ascendbench expects, or this is a fault in ascendbench itself. "
    "Run `ascendbench doctor`; if that finds nothing, please report it with the traceback."
)


def _step_for_cause(check: Check, found: Attribution) -> str:
    """It is empty where the check's own next step says it all."""
    symptom, cause = check.symptom, found.cause
    has_own_fix = (check.kind == "setup" and symptom not in _FOR_UNKNOWN) or symptom in (
        "unusable_stack",
        "bad_request",
        "too_fast",
        "absent",
    )
    if cause == "card" and check.next_step and (symptom in OF_SPEED or check.suite == "health"):
        return ""  # The judge of speed has said what to look at, or the vendor what to do about that fault.
    has_own_fix = has_own_fix or (symptom in (*LINK_SYMPTOMS, "host_fault") and bool(found.cards or found.ranks))
    if has_own_fix and check.next_step and cause != "card":
        return ""
    if symptom in _FOR_UNKNOWN:
        return _FOR_UNKNOWN[symptom]
    if cause == "stack" and symptom == "raised":
        return _BUILT_IN_ERROR
    if cause != "unknown":
        return _FOR_CAUSE[cause]
    software = "the check or the stack" if check.kind == "user" else "the stack"
    if len(check.devices) > 1:
        return (
            f"It may be one of these cards, a link, or {software}. To tell, run it on other sets of cards (--devices)."
        )
    if symptom in ("slow", "throttled"):
        return _ALL_SLOW
    return f"It may be this card, or {software}. To tell, run the same check on another card or machine."


def next_step_of(check: Check, found: Attribution) -> str:
    """Gives what to do next about a failure: what the check itself advises, and then what its cause calls for."""
    if check.symptom == "too_fast" and found.cause == "card":  # Its own advice is to test the clock, which is done.
        return _FOR_CAUSE["card"]
    return _FOR_RULE.get(found.rule) or f"{check.next_step} {_step_for_cause(check, found)}".strip()


def repeat_of(check: Check, report: Report) -> str:
    """Gives the command that repeats a failure. One that has none of its own takes that of the whole run."""
    if not check.repeat or not report.pytest_options:
        return check.repeat or report.repeat
    return f"{check.repeat} {shlex.join(report.pytest_options)}"
