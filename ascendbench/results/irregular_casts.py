"""Casts whose free results, such as NaN to an integer, follow none of the rules that we know. Pure functions.

Such a result is not wrong by itself. But the cards of one SoC run the same kernels, so they must all give the same.
"""

from collections import Counter, defaultdict
from collections.abc import Sequence

from msgspec.structs import replace

from ascendbench.results.model import Check, Device

_MOST_NAMED = 5
_Answers = frozenset[tuple[str, str]]
"""Each irregular cast of a check in words, with the checksum of its results."""


def _answers(check: Check) -> _Answers:
    return frozenset(
        (f"{cast.source} to {cast.target}" + (f" by {cast.route}" if cast.route else ""), cast.irregular)
        for cast in check.casts
        if cast.irregular
    )


def _named(answers: _Answers) -> str:
    names = sorted({name for name, _ in answers})
    return ", ".join(names[:_MOST_NAMED]) + (" and more" if names[_MOST_NAMED:] else "")


def _judged(check: Check, votes: Counter[_Answers]) -> Check:
    own = _answers(check)
    usual, count = votes.most_common(1)[0]
    if 2 * count <= votes.total():  # With no majority, only a card that keeps to the known rules is trusted.
        usual = frozenset()
    if own != usual:
        message = (
            f"These casts give other results than on the other cards, where a choice is free: {_named(own ^ usual)}."
        )
        return replace(check, outcome="failed", symptom="wrong", message=message)
    warning = (
        f"Where the result is free, as for NaN or an overflow, these casts follow no known rule: {_named(own)}. "
        "No card differs from another. Please report it, or waive it in the config."
    )
    return replace(check, warnings=[*check.warnings, warning]) if own and warning not in check.warnings else check


def judge_irregular_casts(checks: Sequence[Check], devices: Sequence[Device]) -> list[Check]:
    """Fails the checks whose irregular casts differ from those of the other cards, and warns of the rest."""
    socs = {device.id: device.name for device in devices}

    def group_of(check: Check) -> tuple[str, str | None] | None:
        takes_part = check.casts and check.outcome == "passed" and len(check.devices) == 1
        return (check.id, socs.get(check.devices[0])) if takes_part else None

    votes: dict[object, Counter[_Answers]] = defaultdict(Counter)
    for check in filter(group_of, checks):
        votes[group_of(check)][_answers(check)] += 1
    return [_judged(check, votes[group_of(check)]) if group_of(check) else check for check in checks]
