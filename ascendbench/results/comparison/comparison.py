"""Runs before a change against runs after it."""

from collections.abc import Iterable, Iterator, Sequence

from ascendbench.errors import InputError
from ascendbench.results.comparison.behaviour import behaviour, of_the_run
from ascendbench.results.comparison.changes import Change, Comparison, ModelAccount
from ascendbench.results.comparison.models import compare_models, worst_accounts
from ascendbench.results.comparison.ratios import Pair, judge_pairs, pair_figures
from ascendbench.results.comparison.sides import Side
from ascendbench.results.comparison.upgrades import Excused
from ascendbench.results.model import EMULATED_NOTICE, Report, stack_changes
from ascendbench.results.speed.rules import Tolerance
from ascendbench.results.standing.account import Account, Decision
from ascendbench.results.standing.ledger import Ledger
from ascendbench.results.standing.reducer import Reducer
from ascendbench.results.standing.runs import Run
from ascendbench.results.wording import describe_known, listed

_ORDER = ("fail", "inconclusive", "pass")
_OWN_HISTORY = frozenset(["history", "drift"])
"""The baseline takes the place of whatever history a run was judged against."""


def _require_alike(runs: Sequence[Run]) -> None:
    if len({run.emulated for run in runs}) > 1:
        raise InputError("some of these runs are emulated and some are not, and the two cannot be compared")
    # A run that found no device fits any SoC, and so does a run on some of the cards of a mixed host.
    socs = {frozenset(card.name for card in run.cards) for run in runs}
    widest = [names for names in socs if not any(names < other for other in socs)]
    kinds = {
        "targets": {run.target for run in runs},
        "SoCs": {" with ".join(sorted(names)) for names in widest},
        "levels": {run.level for run in runs},
    }
    for what, found in kinds.items():
        if len(found) > 1:
            raise InputError(f"these runs are of different {what}: {', '.join(sorted(found))}; give runs of one kind")


def _partners(account: Account, baseline: Sequence[Account]) -> list[Account]:
    """Gives the same host in the baseline: that with its name and cards, its name, or its cards."""
    keys = {card.key for card in account.cards if card.is_unique}
    by_name = [each for each in baseline if each.name.lower() == account.name.lower()]
    by_cards = [each for each in by_name or baseline if any(card.key in keys for card in each.cards)]
    return by_cards or by_name


def _mixed_stacks(name: str, side: Side) -> str:
    return (
        f"The {name} mixes stacks ({listed(side.other_stacks)}), so only its runs with the latest were compared. "
        "Give the runs of one stack."
    )


def _changed_settings(before: Run, after: Run) -> list[str]:
    """Words each setting of the host that has changed. One that either run does not know has not."""
    old, new = dict(before.host_settings), dict(after.host_settings)
    known = [name for name in old if name in new]
    return stack_changes({name: old[name] for name in known}, {name: new[name] for name in known})


def _without_contradictions(changes: Sequence[Change]) -> Iterator[Change]:
    """A check that fails is not listed among those that pass as well."""
    failing = {each.where for each in changes if each.kind == "outcome" and each.verdict != "pass"}
    return (each for each in changes if each.verdict != "pass" or each.where not in failing)


def _known(side: Side) -> Iterator[str]:
    """Says what `[[known]]` suspends on that side."""
    failures = [each.failure for each in side.standing if each.failure.is_suspended]
    for rule in dict.fromkeys(each.known for each in failures if each.known):
        yield describe_known(rule, [(each.check, each.devices) for each in failures if each.known == rule])


def compare(
    baseline: Iterable[Report],
    candidate: Iterable[Report],
    tolerances: Sequence[Tolerance] = (),
    decisions: Sequence[Decision] = (),
) -> Comparison:
    """Holds the runs after a change against the runs before it, each host against itself.

    If the two sides have no host in common, each candidate is held against the whole baseline. The reports are read one
    at a time. Raises `InputError` if a side is empty, or if the runs differ in target, SoC or level.
    """
    reducer = Reducer(detailed=True, ignored_judges=_OWN_HISTORY)
    old, new = Ledger(reducer, decisions), Ledger(reducer, decisions)
    for ledger, reports in ((old, baseline), (new, candidate)):
        for report in reports:
            ledger.add(report)
    if not old.runs or not new.runs:
        raise InputError("a comparison needs at least one run on each side")
    _require_alike([*old.runs, *new.runs])
    olds, news = ([each for each in side.accounts() if not each.retirement] or side.accounts() for side in (old, new))
    partners = [_partners(account, olds) for account in news]
    partners = partners if any(partners) else [olds] * len(news)

    changes: list[Change] = []
    pairs: list[Pair] = []
    models: list[ModelAccount] = []
    suspended: set[tuple[str, str, tuple[int, ...]]] = set()
    excused, stack, notes, used = Excused(), list[str](), list[str](), list[Run]()
    for account, own in zip(news, partners, strict=True):
        host, after = account.name if news[1:] or olds[1:] else "", Side([account], reducer.columns)
        before = Side(own or [account], reducer.columns)
        figures, found = pair_figures(before, after, host, excused) if own else ([], [])
        if not own:
            before.standing = []
            found.append(of_the_run("inconclusive", "The baseline has no run of this host."))
        found += behaviour(before, after, excused)
        of_models, accounts = compare_models(before, after, host) if own else ([], [])
        found += of_models
        models += accounts
        if after.other_stacks:
            found.append(of_the_run("inconclusive", _mixed_stacks("candidate", after)))
        if excused.revised and not figures:
            message = "Every figure is now measured in a new way, so speed was not compared. Run the baseline again."
            found.append(of_the_run("inconclusive", message))
        for change in found:
            change.host = host
        changes, pairs, used = [*changes, *found], [*pairs, *figures], [*used, *(before.runs if own else [])]
        stack += stack_changes(before.last.versions, after.last.versions)
        stack += _changed_settings(before.last, after.last)
        notes += [_mixed_stacks("baseline", before)] if own and before.other_stacks else []
        notes += [f"{host}: {text}" if host else text for text in _known(after)]
        unexcused = {each.failure.where for each in after.standing if not each.failure.is_suspended}
        suspended |= {(host, *each.failure.where) for each in after.standing if each.failure.where not in unexcused}
    for account in (each for each in olds if not any(each in own for own in partners)):
        changes.append(of_the_run("fail", "The candidate has no run of this host."))
        changes[-1].host = account.name

    changes = list(_without_contradictions([*changes, *judge_pairs(pairs, new.runs[-1], tolerances)]))
    changes = [each for each in changes if each.where not in suspended]
    changes.sort(key=lambda change: (_ORDER.index(change.verdict), change.speed or 0, change.host))
    return Comparison(
        notice=EMULATED_NOTICE if new.runs[0].emulated else None,
        verdict=changes[0].verdict if changes else "pass",
        baseline=_names_of(list({id(run): run for run in used}.values())),
        candidate=_names_of(new.runs),
        stack=list(dict.fromkeys(stack)),
        filters=list(dict.fromkeys(run.selection for run in (*used, *new.runs) if run.selection)),
        notes=[*excused.notes(), *dict.fromkeys(notes)],
        changes=changes,
        models=worst_accounts(models, changes),
    )


def _names_of(runs: Sequence[Run]) -> list[str]:
    return [f"{run.host} {run.started}" for run in sorted(runs, key=lambda run: run.time)]


def checks_of(comparison: Comparison) -> tuple[int, int, int]:
    """Counts the checks that are worse, those that are inconclusive, and those among the latter that are slower.

    A check counts once, under the worst of its findings.
    """
    worse = {change.where for change in comparison.changes if change.verdict == "fail"}
    unclear = [each for each in comparison.changes if each.verdict == "inconclusive" and each.where not in worse]
    slower = len({change.where for change in unclear if change.slower})
    return len(worse), len({each.where for each in unclear}), slower


def comparison_headline(comparison: Comparison) -> str:
    """Gives the verdict and the counts of checks in one line."""
    worse, unclear, slower = checks_of(comparison)
    text = f"{comparison.verdict.upper()}: {worse} worse, {unclear} inconclusive"
    return text + (f" ({slower} slower, but noise may explain it)" if slower else "")
