"""From the checks' outcomes to the verdict on each device and on the run. Pure functions."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from ascendbench.results.model import EMULATED_NOTICE, FAILURES, MISSING, Check, Member, Report, counted

_EVERYWHERE = "It fails on every device, so suspect the software stack or the check before any card."


def sole_common_device(groups: Iterable[Iterable[int]]) -> int | None:
    """The device that all the groups share, if there is exactly one."""
    sets = [set(group) for group in groups]
    common = set.intersection(*sets) if sets else set()
    return common.pop() if len(common) == 1 else None


def blaming_ranks(check: Check, ranks: Sequence[int], members: Sequence[Member]) -> Check:
    """`members` is empty on a single host, where the check's devices are in the order of their ranks."""
    if members:
        here = [members[rank].device for rank in ranks if members[rank].node == 0]
        return replace(check, blames=here, blames_ranks=list(ranks))
    return replace(check, blames=sorted({check.devices[rank % len(check.devices)] for rank in ranks}))


def _fails_everywhere(runs: Sequence[Check], device_count: int) -> bool:
    covered = {device for run in runs for device in run.devices}
    return (
        len(runs) > 1 and len(covered) == device_count and all(run.implicates and len(run.devices) == 1 for run in runs)
    )


def _suspects(runs: Sequence[Check]) -> set[int]:
    """A failure on one device points at it. Failures on several point only at a device that is in all of them."""
    failing = [run.devices for run in runs if run.implicates]
    common = sole_common_device(group for group in failing if len(group) > 1)
    return {group[0] for group in failing if len(group) == 1} | (set() if common is None else {common})


def _reasons_to_fail(report: Report) -> list[str]:
    outcomes = Counter(check.outcome for check in report.checks)
    verdicts = Counter(metric.verdict for check in report.checks for metric in check.metrics)
    failures, unjudged = sum(outcomes[outcome] for outcome in FAILURES), verdicts["unjudged"] + verdicts["inconclusive"]
    candidates = {
        "the run is incomplete": not report.complete,
        f"{counted(failures, 'check')} failed": failures,
        f"{counted(outcomes['not_run'], 'check')} did not run": outcomes["not_run"],
        "no check ran": report.complete and outcomes["skipped"] == len(report.checks),
        f"{counted(unjudged, 'metric')} could not be judged": unjudged and report.require_judged,
    }
    return [reason for reason, applies in candidates.items() if applies]


def judge(report: Report) -> Report:
    """A copy with its verdicts filled in. A device that is already marked `fail` stays so."""
    runs_by_id: dict[str, list[Check]] = defaultdict(list)
    for check in report.checks:
        runs_by_id[check.id].append(check)
    present = sum(device.name != MISSING for device in report.devices)
    everywhere = {id for id, runs in runs_by_id.items() if _fails_everywhere(runs, present)}
    blamed = {device for id, runs in runs_by_id.items() if id not in everywhere for device in _suspects(runs)}
    blamed.update(device for check in report.checks for device in check.blames)
    ranks = {rank for check in report.checks for rank in check.blames_ranks}
    devices = [replace(device, verdict="fail") if device.id in blamed else device for device in report.devices]
    checks = [
        replace(check, next_step=f"{_EVERYWHERE} {check.next_step}") if check.id in everywhere else check
        for check in report.checks
    ]
    reasons = _reasons_to_fail(report)
    return replace(
        report,
        notice=EMULATED_NOTICE if report.emulated else None,
        verdict="fail" if reasons else "pass",
        reasons=reasons,
        devices=devices,
        ranks=[replace(member, verdict="fail") if member.rank in ranks else member for member in report.ranks],
        checks=checks,
    )
