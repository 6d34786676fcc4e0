"""What to do about a failure, by its cause."""

from ascendbench.results.causes import LINK_SYMPTOMS, symptom_of
from ascendbench.results.model import Cause, Check, Symptom

_FOR_CAUSE: dict[Cause, str] = {
    "card": "Read `npu-smi info` and the logs under ~/ascend/log. If this card fails again, take it out of service.",
    "link": "No single card is shown to be at fault. Check the link between these cards: cable, switch and slots.",
    "host": "No card is at fault. Look at the host: free memory, disk space, other load, and `dmesg` for a kill.",
    "stack": "No card is at fault. Check that the driver, CANN and torch_npu fit each other: run `ascendbench doctor`.",
    "check": "No card is at fault. Fix the check; its traceback or its figures are in the report.",
}
_FOR_UNKNOWN: dict[Symptom, str] = {
    "internal": "This is a fault in ascendbench itself, and not in the machine. Please report it with the traceback.",
    "out_of_device_memory": "Either the check needs more memory than the card has, or another process holds some. "
    "`npu-smi info` lists what is in use.",
}
_BUILT_IN_ERROR = (
    "No card is at fault. The stack differs from what ascendbench expects, or this is a fault in ascendbench itself. "
    "Run `ascendbench doctor`; if that finds nothing, please report it with the traceback."
)


def step_for(check: Check, cause: Cause) -> str:
    """Gives what to do next about a failure. It is empty where the check's own next step says it all."""
    symptom = symptom_of(check)
    if symptom in _FOR_UNKNOWN and cause == "unknown":
        return _FOR_UNKNOWN[symptom]
    has_own_fix = check.kind == "setup" or symptom in ("unusable_stack", "bad_request", "too_fast")
    has_own_fix = has_own_fix or (symptom in LINK_SYMPTOMS and bool(check.blames or check.blames_ranks))
    if has_own_fix and check.next_step and cause != "card":
        return ""
    if cause == "stack" and symptom == "raised":
        return _BUILT_IN_ERROR
    if cause != "unknown":
        return _FOR_CAUSE[cause]
    software = "the check or the stack" if check.kind == "user" else "the stack"
    if len(check.devices) > 1:
        return (
            f"It may be one of these cards, a link, or {software}. To tell, run it on other sets of cards (--devices)."
        )
    return f"It may be this card, or {software}. To tell, run the same check on another card or machine."
