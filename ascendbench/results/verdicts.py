"""From the checks' outcomes to the verdict on each device and on the run. Pure functions."""

from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from ascendbench.results.causes import Attribution, attribute_failures, symptom_of
from ascendbench.results.cells.peers import with_differing_cards_named
from ascendbench.results.irregular_casts import judge_irregular_casts
from ascendbench.results.model import EMULATED_NOTICE, FAILURES, Check, Device, Member, Report, counted, name_devices
from ascendbench.results.next_steps import step_for


def blaming_ranks(check: Check, ranks: Sequence[int], members: Sequence[Member]) -> Check:
    """Gives a copy of the check that names the cards of these ranks.

    `members` is empty on a single host, where the check's devices are in the order of their ranks.
    """
    if members:
        here = [members[rank].device for rank in ranks if members[rank].node == 0]
        return replace(check, blames=here, blames_ranks=list(ranks))
    if len(check.devices) == 1:  # all ranks share the one device, so a rank that differs says nothing about it
        return check
    return replace(check, blames=sorted({check.devices[rank % len(check.devices)] for rank in ranks}))


def _with_cause(check: Check, attribution: Attribution | None) -> Check:
    if attribution is None:
        return replace(check, repeat="") if check.repeat else check
    step = step_for(check, attribution.cause)
    return replace(
        check,
        cause=attribution.cause,
        symptom=symptom_of(check),
        implicates=attribution.cause == "card",
        blames=list(attribution.cards),
        blames_ranks=list(attribution.ranks) or check.blames_ranks,
        next_step=check.next_step if step in check.next_step else f"{check.next_step} {step}".strip(),
    )


def _warn_of_lone_expected_failures(checks: Sequence[Check]) -> list[Check]:
    """Warns of an xfail check that fails on some cards and passes on others, since the mark may hide a bad card."""
    passed_somewhere = {check.id for check in checks if check.outcome == "passed" and not check.failed_as_expected}
    warned = []
    for check in checks:
        warning = f"{check.id} is marked xfail. It fails on {name_devices(check.devices)} and passes elsewhere."
        if check.failed_as_expected and check.id in passed_somewhere and warning not in check.warnings:
            check = replace(check, warnings=[*check.warnings, warning])
        warned.append(check)
    return warned


def _has_run(check: Check) -> bool:
    return check.kind != "setup" and (check.outcome not in ("skipped", "not_run") or check.failed_as_expected)


def _judge_devices(devices: Sequence[Device], checks: Sequence[Check]) -> list[Device]:
    blamed = {id for check in checks if check.cause == "card" for id in check.blames}
    tested = {id for check in checks if _has_run(check) for id in check.devices}
    judged = []
    for device in devices:
        if device.id in blamed or device.verdict == "fail":
            judged.append(replace(device, verdict="fail"))
        else:
            judged.append(replace(device, verdict="pass" if device.id in tested else "untested"))
    return judged


def _reasons_to_fail(report: Report) -> list[str]:
    """Lists, in words, every reason why the run fails. A run passes only if there is none."""
    outcomes = Counter(check.outcome for check in report.checks)
    verdicts = Counter(metric.verdict for check in report.checks for metric in check.metrics)
    failures, unjudged = sum(outcomes[outcome] for outcome in FAILURES), verdicts["unjudged"] + verdicts["inconclusive"]
    # A device for which the user chose no check at all was left out on purpose.
    chosen = {id for check in report.checks for id in check.devices}
    untested = [device.id for device in report.devices if device.verdict == "untested" and device.id in chosen]
    nothing_ran = report.complete and outcomes["skipped"] == len(report.checks)
    warnings = sum(len(check.warnings) for check in report.checks) + sum(
        len(each.conditions) for each in report.devices
    )
    candidates = {
        "the run is incomplete": not report.complete,
        f"{counted(failures, 'check')} failed": failures,
        f"{counted(outcomes['not_run'], 'check')} did not run": outcomes["not_run"],
        "no check ran": nothing_ran,
        f"nothing was tested on {name_devices(untested)}": untested and not nothing_ran,
        f"{counted(unjudged, 'metric')} could not be judged": unjudged and report.require_judged,
        f"{counted(warnings, 'warning')}, and --strict allows none": warnings and report.strict,
    }
    return [reason for reason, applies in candidates.items() if applies]


def judge(report: Report) -> Report:
    """Gives a copy of the report with every cause and verdict filled in. A device that is marked `fail` stays so."""
    checks = judge_irregular_casts(with_differing_cards_named(report), report.devices)
    checks = list(map(_with_cause, checks, attribute_failures(checks)))
    ranks = {rank for check in checks if check.cause == "card" for rank in check.blames_ranks}
    report = replace(
        report,
        notice=EMULATED_NOTICE if report.emulated else None,
        devices=_judge_devices(report.devices, checks),
        ranks=[replace(member, verdict="fail") if member.rank in ranks else member for member in report.ranks],
        checks=_warn_of_lone_expected_failures(checks),
    )
    reasons = _reasons_to_fail(report)
    return replace(report, verdict="fail" if reasons else "pass", reasons=reasons)
