"""Finding the cause of each failure from all outcomes of a run. Pure functions.

People take a card out of service when we name it, so a card is named only on evidence against that card.
Start at `attribute_failures`. docs/reports.md has the rules.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from ascendbench.results.model import FAILURES, Cause, Check, Metric, Symptom

# These say what is at fault whatever happened on the other cards.
_CAUSE_OF_SYMPTOM: dict[Symptom, Cause] = {
    "host_fault": "host",
    "unusable_stack": "stack",
    "bad_request": "check",
    "out_of_device_memory": "unknown",
    "internal": "unknown",
}
LINK_SYMPTOMS: tuple[Symptom, ...] = ("link_fault", "port_fault", "host_link", "link_setting")
"""These have the cause `link`, and keep it even where they name the cards whose links they are."""


class Attribution(NamedTuple):
    """What one failure is put down to."""

    cause: Cause
    cards: Sequence[int] = ()
    """The devices at fault, or those whose ports or links are. It is empty for a card of another host."""
    may_be_card: bool = False
    """Whether a card that other evidence shows to be faulty would explain this failure too."""
    ranks: Sequence[int] = ()
    """In a run on several hosts, the ranks that other checks have shown to be behind this failure."""


_UNDECIDED = Attribution("unknown", may_be_card=True)


def sole_common_device(groups: Iterable[Iterable[int]]) -> int | None:
    """Gives the device that all the groups share, if there is exactly one."""
    sets = [set(group) for group in groups]
    common = set.intersection(*sets) if sets else set()
    return common.pop() if len(common) == 1 else None


def symptom_of(check: Check) -> Symptom:
    """Gives the symptom of a failure. One that was stored without a symptom gets the one that its outcome suggests."""
    if check.symptom:
        return check.symptom
    if check.outcome == "failed":
        return "slow" if _failed_metrics(check) else "wrong"
    if check.outcome == "timeout":
        return "hung"
    return "crashed" if check.implicates else "raised"


def _failed_metrics(check: Check) -> list[Metric]:
    return [metric for metric in check.metrics if metric.verdict == "fail"]


def _was_right(check: Check) -> bool:
    """A check that failed only for its speed has still given right results."""
    return check.outcome == "passed" or (check.outcome == "failed" and symptom_of(check) in ("slow", "too_fast"))


def _fails_like(check: Check, other: Check) -> bool:
    return other.outcome in FAILURES and symptom_of(other) == symptom_of(check)


def _blame_software(check: Check) -> Attribution:
    """What fails alike everywhere is a fault of the user's check, or of the stack under a built-in one."""
    return Attribution("check" if check.kind == "user" else "stack")


def _is_clearly_better(other: Metric, slow: Metric) -> bool:
    """Says whether another card's figure did not fail, and beats the slow one by more than the tolerance."""
    margin = max((judgement.tolerance for judgement in slow.judgements if judgement.verdict == "fail"), default=0.0)
    lead = other.value - slow.value if slow.better == "higher" else slow.value - other.value
    return other.verdict != "fail" and lead > margin * min(abs(other.value), abs(slow.value))


def _attribute_slow_card(check: Check, failed: Sequence[Metric], others: Sequence[Check]) -> Attribution | None:
    judgements = [each for metric in failed for each in metric.judgements if each.verdict == "fail"]
    beside = [(other, slow) for run in others for other in run.metrics for slow in failed if other.name == slow.name]
    if any(each.judge == "peers" for each in judgements) or any(_is_clearly_better(*pair) for pair in beside):
        return Attribution("card", check.devices)
    if beside and all(other.verdict == "fail" for other, _ in beside) and not _followed_an_upgrade(failed):
        return _blame_software(check)
    return None


def _followed_an_upgrade(failed: Sequence[Metric]) -> bool:
    """Says whether every judge that failed these figures saw a change of the stack since its baseline."""
    judgements = [each for metric in failed for each in metric.judgements if each.verdict == "fail"]
    return bool(judgements) and all(each.stack_changes for each in judgements)


def _attribute_slow_links(check: Check, runs: Sequence[Check]) -> Attribution | None:
    links = [(run, metric) for run in runs for metric in run.metrics if metric.link]
    distinct = {(frozenset(run.devices), frozenset(metric.link)) for run, metric in links}
    if any(metric.verdict != "fail" for _, metric in links):
        return Attribution("link")
    if _followed_an_upgrade(_failed_metrics(check)):
        return None
    return Attribution("link") if len(distinct) == 1 else _blame_software(check)


def _attribute_slow(check: Check, others: Sequence[Check]) -> Attribution:
    failed = [metric for metric in _failed_metrics(check) if metric.peers]
    if not failed or not check.devices:  # every slow figure belongs to the host
        return Attribution("host")
    found = None
    if any(metric.link for metric in failed):
        found = _attribute_slow_links(check, [check, *others])
    elif len(check.devices) == 1:
        found = _attribute_slow_card(check, failed, others)
    return found or (Attribution("stack") if _followed_an_upgrade(failed) else _UNDECIDED)


def _attribute_on_one_card(check: Check, others: Sequence[Check]) -> Attribution:
    if any(map(_was_right, others)):
        return Attribution("card", check.devices)
    if any(_fails_like(check, other) for other in others):
        return _blame_software(check)
    # No other card gives evidence: there is none, or it skipped the check, or it broke down in another way.
    if check.kind == "exact" and symptom_of(check) == "wrong":
        return Attribution("card", check.devices)
    return Attribution("stack") if symptom_of(check) == "call_failed" else _UNDECIDED


def _attribute_between_cards(check: Check, others: Sequence[Check]) -> Attribution:
    failing = {frozenset(run.devices) for run in (check, *others) if _fails_like(check, run)}
    sound = {frozenset(run.devices) for run in others if _was_right(run)}
    if sound:
        common = sole_common_device(failing) if len(failing) > 1 else None
        if common is not None and not any(common in group for group in sound - failing):
            return Attribution("card", [common])
        return Attribution("link", may_be_card=True)
    if symptom_of(check) == "call_failed" or len(failing) > 1:
        return _blame_software(check)
    # One group of cards is all that there is to go by. One bad card would fail it in both directions.
    if check.kind == "exact" and symptom_of(check) == "wrong":
        return Attribution("link", may_be_card=True)
    return _UNDECIDED


def _attribute(check: Check, others: Sequence[Check], working: set[int]) -> Attribution:
    """`others` are the runs of the same check on other devices. `working` are the devices that could be opened."""
    symptom = symptom_of(check)
    if symptom in LINK_SYMPTOMS:
        return Attribution("link", check.blames)
    if check.blames or check.blames_ranks:  # it has been narrowed down already, by further tests
        return Attribution("link" if check.cause == "link" else "card", check.blames)
    if symptom in _CAUSE_OF_SYMPTOM:
        return Attribution(_CAUSE_OF_SYMPTOM[symptom])
    if symptom == "device_fault":
        return Attribution("card", check.devices) if len(check.devices) == 1 else _UNDECIDED
    if symptom in ("not_opened", "bad_clock"):  # these are recorded only for the devices that have them
        if working - {id for run in (check, *others) if _fails_like(check, run) for id in run.devices}:
            return Attribution("card", check.devices)
        return Attribution("stack") if any(_fails_like(check, run) for run in others) else _UNDECIDED
    if symptom == "slow":
        return _attribute_slow(check, others)
    if check.kind == "setup" or symptom == "too_fast":
        return _UNDECIDED
    if symptom == "alike_on_ranks" or not check.devices:
        return _blame_software(check)
    if symptom == "raised" or (symptom == "call_failed" and check.kind == "user"):
        return _attribute_error(check, others)
    if len(check.devices) == 1:
        return _attribute_on_one_card(check, others)
    return _attribute_between_cards(check, others)


def _attribute_error(check: Check, others: Sequence[Check]) -> Attribution:
    """Attributes an error that no device reported. It never names a card, even if it came up on one card alone."""
    if check.kind == "user":
        is_refused_everywhere = symptom_of(check) == "call_failed" and not any(map(_was_right, others))
        return Attribution("stack" if is_refused_everywhere else "check")
    return _UNDECIDED if any(map(_was_right, others)) else Attribution("stack")


def _explains(fault: Check, check: Check, attribution: Attribution) -> bool:
    """Tells whether a fault that a port or a link reports accounts for another failure, for which no card is named."""
    is_open = attribution.may_be_card or attribution.cause == "link"
    spans_hosts = bool(fault.blames_ranks)
    is_named = attribution.cards or check.blames_ranks or attribution.cause == "card"
    if is_named or check.kind == "setup" or symptom_of(check) in LINK_SYMPTOMS:
        return False
    if not spans_hosts:
        slow_ends = [end for metric in _failed_metrics(check) for end in metric.link]
        involved = [check.devices[end % len(check.devices)] for end in slow_ends if check.devices] or check.devices
        # The cards of one host do not talk through their RoCE ports.
        if len(check.devices) < 2 or fault.symptom == "port_fault" or not set(fault.blames) & set(involved):
            return False
    cannot_connect = symptom_of(check) in ("call_failed", "hung")
    return cannot_connect if fault.symptom == "link_setting" else is_open or (spans_hosts and cannot_connect)


def _with_reported_links(check: Check, attribution: Attribution, faults: Sequence[Check]) -> Attribution:
    causes = [fault for fault in faults if _explains(fault, check, attribution)]
    if not causes:
        return attribution
    cards = {id for fault in causes for id in fault.blames}.intersection(check.devices)
    return Attribution("link", sorted(cards), ranks=sorted({rank for fault in causes for rank in fault.blames_ranks}))


def _within_its_host(check: Check, attribution: Attribution, known: Sequence[tuple[Check, Cause]]) -> Attribution:
    """Narrows the failure of a host with all other hosts to a card or a port of it that is known to be faulty."""
    if attribution.cause != "link" or symptom_of(check) not in ("host_link", "slow"):
        return attribution
    for cause in ("card", "link"):
        sources = [other for other, its_cause in known if its_cause == cause]
        ranks = {rank for other in sources for rank in other.blames_ranks}.intersection(check.blames_ranks)
        if ranks:
            cards = {id for other in sources for id in other.blames}.intersection(check.blames)
            return Attribution("card" if cause == "card" else "link", sorted(cards), ranks=sorted(ranks))
    return attribution


def _with_links(checks: Sequence[Check], found: Sequence[Attribution | None]) -> list[Attribution | None]:
    """Lets the faults of ports, links and hosts explain the failures that they must have caused."""
    named = [(check, each) for check, each in zip(checks, found, strict=True) if each]
    named = [(check, each) for check, each in named if check.blames or check.blames_ranks]
    reported = [check for check, _ in named if check.symptom in LINK_SYMPTOMS and check.symptom != "host_link"]
    known: list[tuple[Check, Cause]] = [(check, "card") for check, each in named if each.cause == "card"]
    known += [(check, "link") for check in reported if check.symptom != "link_setting"]
    hosts = [(check, each) for check, each in named if check.symptom == "host_link"]
    faults = [*reported, *(check for check, each in hosts if _within_its_host(check, each, known) is each)]
    return [
        each and _with_reported_links(check, _within_its_host(check, each, known), faults)
        for check, each in zip(checks, found, strict=True)
    ]


def attribute_failures(checks: Sequence[Check]) -> list[Attribution | None]:
    """Gives the attribution of each check that failed, and None for each of the others, in the same order."""
    runs_by_id: dict[str, list[Check]] = defaultdict(list)
    for check in checks:
        runs_by_id[check.id].append(check)
    working = {id for check in checks if _was_right(check) for id in check.devices}
    found: list[Attribution | None] = []
    for check in checks:
        if check.outcome in FAILURES:
            others = [run for run in runs_by_id[check.id] if run.devices != check.devices]
            found.append(_attribute(check, others, working))
        else:
            found.append(None)

    # A card that is known to be faulty explains its undecided failures too. This never names a further card.
    faulty = {id for each in found if each and each.cause == "card" for id in each.cards}
    for place, (check, attribution) in enumerate(zip(checks, found, strict=True)):
        cards = sorted(faulty.intersection(check.devices))
        if attribution and attribution.may_be_card and cards:
            found[place] = Attribution("card", cards)
    return _with_links(checks, found)
