"""From what pytest saw of a test to a check's outcome, and to what should happen to the worker."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from ascendbench.errors import StackError
from ascendbench.harness import advice
from ascendbench.harness.advice import MAX_MESSAGE, clip, explain
from ascendbench.harness.ranks.diagnosis import RanksFailed
from ascendbench.harness.ranks.store import Cluster
from ascendbench.harness.workers.protocol import Done
from ascendbench.results.model import Check
from ascendbench.results.verdicts import blaming_ranks

_MAX_DETAILS = 20_000

# torch_npu 2.13 can refuse to fall back, and names the operator. Older ones, and some kernels, only warn.
_FALLBACK = re.compile(
    r"The operator '?(\w+::[\w.]*\w)[^\n]*?(?:fall ?back to run on the CPU|would execute its main computation on CPU)"
)
# CANN's 507xxx codes come from the device or its driver. A refused argument or a missing operator has another.
_DEVICE_FAULT = re.compile(r"(?:error code(?: is|:)|failed with) ?507\d{3}\b|CUDA error: (?!out of memory)")
# torch_npu's code for any failed CANN call. After one in its task queue, it drops work or waits for it for ever.
_FAILED_CALL = "ERR00100"


class Phase(NamedTuple):
    report: pytest.TestReport
    error: BaseException | None


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    if hasattr(report, "wasxfail"):
        return f"expected to fail: {report.wasxfail}".removesuffix(": ")
    reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)
    return reason.removeprefix("Skipped: ")


def conclude(check: Check, phases: Sequence[Phase], log: str, hint: str, command: str) -> Done:
    """`check` carries the metrics. They are kept only if it passed: a figure counts once its data is verified."""
    output = "\n".join(filter(None, [*(text.strip() for _, text in phases[-1].report.sections), log]))
    failed = [phase for phase in phases if phase.report.failed]
    errors = "\n".join(str(phase.error) for phase in phases if phase.error)
    fallback = _FALLBACK.search(f"{errors}\n{output}")
    device_fault = bool(check.devices and _DEVICE_FAULT.search(errors))
    check = replace(check, duration=round(sum(phase.report.duration for phase in phases), 3))
    if not failed and not fallback and not device_fault:
        if skipped := next((phase.report for phase in phases if phase.report.skipped), None):
            return Done(replace(check, outcome="skipped", message=skip_reason(skipped), metrics=[]), output=output)
        return Done(replace(check, outcome="passed"), output=output)

    details = "\n\n".join(filter(None, [*(phase.report.longreprtext for phase in failed), output]))
    check = replace(check, outcome="error", metrics=[], details=clip(details, _MAX_DETAILS))
    if fallback:
        message = f"torch_npu has no NPU kernel for {fallback[1]}, and falls back to the CPU."
        # It warns once for each operator and process, so the next check needs a new process to be caught as well.
        must_restart = not _FALLBACK.search(errors)
        return Done(
            replace(check, message=message, next_step=advice.FALLBACK), output=output, must_restart=must_restart
        )

    first = failed[0] if failed else next(phase for phase in phases if phase.error)
    check = replace(check, message=explain(first.error) if first.error else first.report.longreprtext)
    if device_fault:
        check = replace(check, next_step=advice.after_incident(check.devices), implicates=True)
        return Done(check, output=output, device_fault=True, must_restart=True)
    if isinstance(first.error, StackError):
        return Done(replace(check, message=first.error.cause, next_step=first.error.fix), output=output)
    if first.error is None or isinstance(first.error, AssertionError | pytest.fail.Exception):
        then = advice.WRONG_RESULT if len(check.devices) == 1 else advice.after_incident(check.devices)
        next_step = f"{hint} Repeat it with `{command}`. {then}".strip()
        return Done(
            replace(check, outcome="failed", next_step=next_step, implicates=bool(check.devices)), output=output
        )
    return Done(replace(check, next_step=advice.BROKEN_CHECK), output=output, must_restart=_FAILED_CALL in errors)


def blame_ranks(done: Done, failure: RanksFailed, cluster: Cluster | None, hint: str) -> Done:
    """The ranks are other processes, so this worker can go on whatever happened to them."""
    if done.check.next_step == advice.FALLBACK:
        return done
    then = advice.WRONG_RESULT if failure.suspects else advice.SUSPECT_CARDS
    check = replace(
        done.check,
        outcome=failure.outcome,
        message=clip(failure.message, MAX_MESSAGE),
        next_step=failure.next_step or f"{hint} {then}".strip(),
        details=clip(failure.details, _MAX_DETAILS),
        implicates=False,
    )
    return Done(
        blaming_ranks(check, failure.suspects, cluster.members if cluster else []), device_fault=failure.broke_down
    )
