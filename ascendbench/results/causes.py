"""Finding the cause of each failure from all outcomes of a run. Pure functions.

People take a card out of service when we name it, and keep using it when we clear it. So both need evidence.
`_RULES` is the table of docs/verdicts.md: the first rule that applies gives the cause.
"""

import functools
import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import NamedTuple

from ascendbench.results.links import (
    Links,
    devices_of_ranks,
    ends_at_fault,
    is_behind_its_peers,
    ranks_of_hosts_at_fault,
    slow_links,
)
from ascendbench.results.model import FAILURES, HOST_LINK, OF_SPEED, Cause, Check, Judgement, Metric, Report, Symptom

MANY_TIMES = math.log(4)
"""A busy host seldom costs so much. Beyond this one measurement can fail a figure, if its samples agree."""
LINK_SYMPTOMS: tuple[Symptom, ...] = ("link_fault", "port_fault", "host_link", "link_setting")
_CAUSE_OF_SYMPTOM: dict[Symptom | None, Cause] = {
    **dict.fromkeys(LINK_SYMPTOMS, "link"),
    "host_fault": "host",
    "unusable_stack": "stack",
    "bad_request": "check",
    "absent": "unknown",
    "too_fast": "unknown",
    "out_of_device_memory": "unknown",
    "internal": "unknown",
}
RETRIES: dict[Symptom | None, int] = {"wrong": 3, "crashed": 3, "hung": 1}
"""How often a user's check must fail again before it names a card.

A witness that fails may be a bad card too. Then another takes its place, and it takes one retry more. A check that
fails at random gets through all this under once in 50 times. A hang costs a whole deadline each time.
"""


class Attribution(NamedTuple):
    """What one failure is put down to."""

    cause: Cause
    cards: Sequence[int] = ()
    """The devices at fault, or those whose ports, links or slots are. It is empty for a card of another host."""
    ranks: Sequence[int] = ()
    """The same in a run on several hosts."""
    rule: str = ""


def was_right(check: Check) -> bool:
    """Tells whether a check gave right results, whatever its speed."""
    return check.outcome == "passed" or (check.outcome == "failed" and check.symptom in OF_SPEED)


class _Runs:
    """One check on all its devices."""

    def __init__(self, checks: list[Check], report: Report) -> None:
        self.checks, self._report = checks, report
        self.failed = [check for check in checks if check.outcome in FAILURES]
        self.right = list(filter(was_right, checks))

    @functools.cached_property
    def slow_links(self) -> tuple[Links, Links]:
        return slow_links(self.checks, self._report)

    @functools.cached_property
    def slower_links(self) -> tuple[Links, Links]:
        """When all links are slow, the best of them still show which are slower yet."""
        return slow_links(self.checks, self._report, is_behind_its_peers)

    @functools.cached_property
    def wrong_links(self) -> tuple[Links, Links]:
        bad = {frozenset(check.devices) for check in self.failed if not was_right(check)}
        return bad, {frozenset(check.devices) for check in self.right} - bad


class _Case(NamedTuple):
    """A failure, with the evidence about it."""

    check: Check
    runs: _Runs
    report: Report
    working: set[int]
    """The devices that have given a right result in any check."""
    broken: set[int]
    """The devices that are at fault for more than their speed. They are no witnesses."""

    @property
    def slow_figures(self) -> list[Metric]:
        return [each for each in self.check.metrics if each.verdict == "fail"] if self.check.symptom == "slow" else []

    @property
    def judgements(self) -> list[Judgement]:
        return [each for metric in self.slow_figures for each in metric.judgements if each.verdict == "fail"]

    @property
    def is_as_fast_as_its_peers(self) -> bool:
        """Then no other card or link shows that it could be faster. The `peers` judge knows whom to believe."""
        return bool(self.slow_figures) and not any(map(is_behind_its_peers, self.slow_figures))

    @property
    def others(self) -> list[Check]:
        return [run for run in self.runs.checks if run is not self.check]

    @property
    def is_on_one_card(self) -> bool:
        return len(self.check.devices) == 1

    @property
    def software(self) -> Attribution:
        """What fails everywhere is a fault of the user's check, or of the stack under a built-in one."""
        is_own = self.check.kind == "user" and self.check.symptom != "call_failed"
        return Attribution("check" if is_own else "stack")


def _symptom(case: _Case) -> Attribution | None:
    """Some symptoms say what is at fault, whatever happened on the other cards."""
    check = case.check
    cause = _CAUSE_OF_SYMPTOM.get(check.symptom)
    return cause and Attribution(cause, check.blames if cause == "link" else (), check.blames_ranks)


def _reported(case: _Case) -> Attribution | None:
    """The driver reports a fault of the card, or probes of each rank have singled it out."""
    check = case.check
    if check.blames or check.blames_ranks:
        return Attribution("card", check.blames, check.blames_ranks)
    return Attribution("card", check.devices) if check.symptom == "device_fault" and case.is_on_one_card else None


def _shared(case: _Case) -> Attribution | None:
    """Another process may have taken the time."""
    is_shared = any(device.shared and device.id in case.check.devices for device in case.report.devices)
    return Attribution("unknown") if is_shared and case.check.symptom in OF_SPEED else None


def _has_lost_more(metric: Metric, ratio: float) -> bool:
    """Tells whether a figure fails against its own peak, or its best measurement is over `ratio` times too slow."""
    values, luck = metric.measurements, math.exp(MANY_TIMES) if metric.clock == "host" else 1
    for each in (each for each in metric.judgements if each.verdict == "fail"):
        most = ratio * max(1 + each.tolerance, 1 + (each.detectable or 0), luck)
        is_beyond = (
            max(values) * most < each.reference if metric.better == "higher" else min(values) > most * each.reference
        )
        if is_beyond or each.judge == "peak":
            return True
    return False


def _slot(case: _Case) -> Attribution | None:
    """The card's way to the host is narrower than its peers', and it has lost no more than that explains."""
    check = case.check
    if not case.is_on_one_card or not case.slow_figures:
        return None
    widths = {each.id: each.peaks[HOST_LINK[0]].value for each in case.report.devices if HOST_LINK[0] in each.peaks}
    ratio = max(widths.values()) / widths[check.devices[0]] if check.devices[0] in widths else 1
    if ratio == 1 or any(_has_lost_more(metric, ratio) for metric in case.slow_figures):
        return None
    file = check.id.partition("::")[0]
    beside = (metric for each in case.report.checks if each.id.startswith(f"{file}::") for metric in each.metrics)
    if any(metric.ceiling in HOST_LINK for metric in beside):
        return Attribution("link", check.devices)
    return None if any(metric.ceiling for metric in case.slow_figures) else Attribution("unknown")


def _host_figure(case: _Case) -> Attribution | None:
    is_of_a_card = case.check.devices and any(metric.peers for metric in case.slow_figures)
    return Attribution("host") if case.check.symptom == "slow" and not is_of_a_card else None


def _own_error(case: _Case) -> Attribution | None:
    """An error that no device reported never names a card, even if it came up on one card alone."""
    check = case.check
    if check.kind == "setup":
        return None
    if check.symptom == "alike_on_ranks" or not check.devices:
        return case.software
    if check.kind == "user" and (check.symptom == "raised" or (check.symptom == "call_failed" and case.runs.right)):
        return Attribution("check")
    return Attribution("unknown") if check.symptom == "raised" and case.runs.right else None


def _is_clearly_better(other: Metric, slow: Metric) -> bool:
    """Says whether another card's figure did not fail, and each of its measurements beats each of the slow one's."""
    if other.name != slow.name or other.verdict == "fail":
        return False
    margins = [each.tolerance for each in slow.judgements if each.verdict == "fail"]
    margin = max([0, *margins, *(each.detectable or 0 for each in slow.judgements if each.judge == "peers")])
    sign = 1 if slow.better == "higher" else -1
    theirs, ours = min(sign * each for each in other.measurements), max(sign * each for each in slow.measurements)
    return theirs - ours > margin * min(abs(theirs), abs(ours))


def _witness(case: _Case) -> Attribution | None:
    """It fails on this card, and another card shows that it need not."""
    check = case.check
    if not case.is_on_one_card or case.is_as_fast_as_its_peers:
        return None
    if check.symptom == "slow":
        beside = (metric for run in case.others if case.broken.isdisjoint(run.devices) for metric in run.metrics)
        has_witness = any(each.judge == "peers" for each in case.judgements) or any(
            _is_clearly_better(other, slow) for other in beside for slow in case.slow_figures if slow.peers
        )
    elif check.symptom in ("not_opened", "bad_clock"):  # these are recorded only for the devices that have them
        has_witness = bool(case.working.difference(*(run.devices for run in case.runs.failed)))
    else:
        has_witness = check.kind != "setup" and any(run.symptom != check.symptom for run in case.runs.right)
    return Attribution("card", check.devices) if has_witness else None


def _links(case: _Case) -> Attribution | None:
    """It fails between some cards and not between others. A card or a host is named if all its links fail."""
    check, members = case.check, case.report.ranks
    if check.symptom == "slow":
        bad, good = case.runs.slower_links
        own = set().union(*slow_links([check], case.report, is_behind_its_peers)[0])
    else:
        (bad, good), own, members = case.runs.wrong_links, set(check.devices), []
    if len(own) < 2 or not good:
        return None
    if host := ranks_of_hosts_at_fault(bad, good, members):
        return Attribution("link", devices_of_ranks(host, members), host)
    named = sorted(ends_at_fault(bad, good) & own)
    if not named:
        return Attribution("link")
    return Attribution("card", devices_of_ranks(named, members), named) if members else Attribution("card", named)


def _upgrade(case: _Case) -> Attribution | None:
    """Every judge that failed it saw a change of the stack just before the first bad run."""
    return Attribution("stack") if case.judgements and all(each.stack_changes for each in case.judgements) else None


def _alike(case: _Case) -> Attribution | None:
    """Every sound card was tried, and they all fail in the same way. A refused call needs no second card."""
    check, report = case.check, case.report
    sound = [run for run in case.runs.checks if case.broken.isdisjoint(run.devices) and run.outcome != "skipped"]
    is_alike = all(
        (run.outcome, run.symptom, run.manner) == (check.outcome, check.symptom, check.manner) for run in sound
    )
    tried = {id for run in case.runs.checks for id in run.devices}
    is_sample = check.id in report.sampled and not case.working <= tried | case.broken
    least = 1 if check.symptom in ("call_failed", "raised") and check.kind != "setup" else 2
    is_enough = len({frozenset(run.devices) for run in sound}) >= least and not is_sample
    is_whole = least == 1 or not report.left_out
    return case.software if is_alike and is_enough and is_whole and check.symptom not in OF_SPEED else None


def _exact(case: _Case) -> Attribution | None:
    """A check of the hardware with exact answers is wrong, and no other sound card has anything to say."""
    check = case.check
    if check.kind != "exact" or check.symptom != "wrong" or not case.is_on_one_card:
        return None
    has_company = any(
        (run.symptom, run.manner) == ("wrong", check.manner) or case.broken.isdisjoint(run.devices)
        for run in case.others
        if run.outcome != "skipped" and (run.outcome != "not_run" or not case.report.complete)
    )
    return None if has_company else Attribution("card", check.devices)


def _only_link(case: _Case) -> Attribution | None:
    """The cards have one link, and an exact check of it is wrong, or its figure is slow."""
    check = case.check
    is_exact = check.kind == "exact" and check.symptom == "wrong" and len(check.devices) > 1
    bad, _ = case.runs.wrong_links if is_exact else case.runs.slow_links
    return Attribution("link") if len(bad) == 1 and (is_exact or case.slow_figures) else None


_RULES: dict[str, Callable[[_Case], Attribution | None]] = {
    "symptom": _symptom,
    "reported": _reported,
    "shared": _shared,
    "slot": _slot,
    "host figure": _host_figure,
    "own error": _own_error,
    "witness": _witness,
    "links": _links,
    "upgrade": _upgrade,
    "alike": _alike,
    "exact": _exact,
    "only link": _only_link,
    "undecided": lambda case: Attribution("unknown"),
}
UNTRIED, NOT_REPEATED, EXPLAINED = "untried", "not repeated", "explained"


def _has_failed_a_retry(run: Check) -> bool:
    return any(outcome in FAILURES for outcome in run.retries)


def witness_of(runs: Sequence[Check]) -> Check | None:
    """Picks the run of a check that is tried again beside those that failed. It stays until it fails itself."""
    sound = (run for run in runs if was_right(run) and not _has_failed_a_retry(run))
    return max(sound, key=lambda run: len(run.retries), default=None)


def _unless_unconfirmed(case: _Case, found: Attribution) -> Attribution:
    """A user's check may trip over itself. So it names a card only if it fails there again, while a witness passes."""
    check = case.check
    was_probed = found.rule == "reported" and check.symptom != "crashed"
    if found.cause != "card" or check.kind != "user" or check.symptom not in RETRIES or was_probed:
        return found
    witness = witness_of(case.runs.checks)
    has_lost_a_witness = any(map(_has_failed_a_retry, case.runs.right))
    if "passed" in check.retries or (has_lost_a_witness and not witness):
        return Attribution("unknown", rule=NOT_REPEATED)
    beside = witness.retries if witness else ["passed"] * len(check.retries)
    confirmations = min(sum(outcome in FAILURES for outcome in check.retries), beside.count("passed"))
    needed = RETRIES[check.symptom] + has_lost_a_witness
    return found if confirmations >= needed else Attribution("unknown", rule=UNTRIED)


def _attribute(case: _Case) -> Attribution:
    name, found = next((name, found) for name, rule in _RULES.items() if (found := rule(case)))
    return _unless_unconfirmed(case, found._replace(rule=name))


class _Fault(NamedTuple):
    """Something that is named as faulty on evidence of its own."""

    symptom: Symptom | None
    cause: Cause
    cards: frozenset[int]
    ranks: frozenset[int]


def _can_explain(fault: _Fault, case: _Case, found: Attribution) -> bool:
    """Tells whether a fault of that kind can make this check fail, if it lies on the check's way."""
    symptom, spans_hosts = case.check.symptom, bool(case.report.ranks)
    is_open = found.rule in ("undecided", "only link", "links", UNTRIED) or symptom == "host_link"
    if symptom == "too_fast":
        return fault.symptom == "bad_clock"
    if fault.cause == "card":  # A card that is only slow gives no wrong result.
        return is_open and (fault.symptom not in OF_SPEED or symptom in OF_SPEED)
    if fault.symptom == symptom or (case.is_on_one_card and not spans_hosts):
        return False
    if not spans_hosts and fault.symptom == "port_fault":  # The cards of one host do not talk through these ports.
        return False
    cannot_connect = symptom in ("call_failed", "hung")
    return cannot_connect if fault.symptom == "link_setting" else is_open or (spans_hosts and cannot_connect)


def _explained(case: _Case, found: Attribution, faults: set[_Fault]) -> Attribution:
    """Puts an open failure down to a card or a port on its way that is known to be faulty. It names nothing new."""
    check, report = case.check, case.report
    if found.cause == "card" or check.kind == "setup" or not faults:
        return found
    faulty = {id for fault in faults if fault.cause == "card" for id in fault.cards}
    alike = (run for run in case.runs.failed if run.symptom == check.symptom)
    if found.rule == "undecided" and any(faulty.isdisjoint(run.devices) for run in alike if run is not check):
        return found  # Sound cards fail too.
    slow_ends = set().union(*slow_links([check], report)[0])
    ranks = set(found.ranks or slow_ends or range(len(report.ranks))) if report.ranks else set()
    cards = set(devices_of_ranks(ranks, report.ranks)) if report.ranks else slow_ends or set(check.devices)
    for cause in ("card", "link"):
        sources = [fault for fault in faults if fault.cause == cause and _can_explain(fault, case, found)]
        own_cards = cards.intersection(id for fault in sources for id in fault.cards)
        own_ranks = ranks.intersection(rank for fault in sources for rank in fault.ranks)
        if own_cards or own_ranks:
            return Attribution(sources[0].cause, sorted(own_cards), sorted(own_ranks), EXPLAINED)
    return found


def attribute_failures(report: Report) -> list[Attribution | None]:
    """Gives the attribution of each check that failed, and None for each of the others, in the same order."""
    by_id: dict[str, list[Check]] = defaultdict(list)
    for check in report.checks:
        by_id[check.id].append(check)
    failures = [check for check in report.checks if check.outcome in FAILURES]
    runs = {id: _Runs(by_id[id], report) for id in {check.id for check in failures}}
    working = {id for check in report.checks if was_right(check) for id in check.devices}

    def decide(broken: set[int]) -> list[tuple[_Case, Attribution]]:
        cases = (_Case(check, runs[check.id], report, working, broken) for check in failures)
        return [(case, _attribute(case)) for case in cases]

    # The first pass finds the cards that are no witnesses, and the second decides without them.
    decided = decide(set())
    broken = {id for case, each in decided if each.cause == "card" and not was_right(case.check) for id in each.cards}
    decided = decide(broken) if broken else decided
    faults = {
        _Fault(case.check.symptom, each.cause, frozenset(each.cards), frozenset(each.ranks))
        for case, each in decided
        if each.cause == "card" or case.check.symptom in LINK_SYMPTOMS
    }
    final = {id(case.check): _explained(case, each, faults) for case, each in decided}
    return [final.get(id(check)) for check in report.checks]
