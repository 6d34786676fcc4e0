"""From what the ranks said to what went wrong first, and where. Pure functions."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from ascendbench.harness import advice
from ascendbench.harness.ranks.store import Event
from ascendbench.results.model import Member, Outcome
from ascendbench.results.verdicts import sole_common_device

_MOST_NAMED = 8
# A device's own errors. Time-outs and 507057, "suspect remote error", follow from another rank's.
_OWN_FAULT = re.compile(r"(?:error code(?: is|:)|failed with) ?507(?!057|04[678])\d{3}\b|CUDA error: (?!out of memory)")
_PORT_IN_USE = re.compile(r"already (?:been )?bound|address already in use|EADDRINUSE|EJ0003|EI0019|EI0020", re.I)
ENDINGS = ("passed", "skipped", "failed", "error", "died")


@dataclass
class RanksFailed(Exception):
    outcome: Outcome
    message: str
    next_step: str = ""
    suspects: list[int] = field(default_factory=list)
    """Ranks whose cards the evidence points at."""
    broke_down: bool = False
    details: str = ""

    def __str__(self) -> str:
        return self.message


def name_ranks(ranks: Iterable[int], members: Sequence[Member]) -> str:
    def name(member: Member) -> str:
        host = f"{member.host}, " if members[-1].node else ""
        return f"rank {member.rank} ({host}device {member.device})"

    names = [name(members[rank]) for rank in sorted(ranks)]
    return ", ".join(names[:_MOST_NAMED]) + (f" and {len(names) - _MOST_NAMED} more" if names[_MOST_NAMED:] else "")


def _first_error(errors: Sequence[Event], members: Sequence[Member]) -> RanksFailed:
    """A death is noticed later than the errors that it causes, and a device's own fault may be too."""
    own = [event for event in errors if event.kind == "died" or _OWN_FAULT.search(event.text)]
    first = (own or errors)[0]
    message = f"First, on {name_ranks([first.rank], members)}: {first.text}"
    if others := {event.rank for event in errors} - {first.rank}:
        message += f"\nAfter that, on {name_ranks(others, members)}; see the details."
    if own:
        suspects = [first.rank] if len({event.rank for event in own}) < len(members) else []
        return RanksFailed("error", message, advice.SUSPECT_CARD if suspects else advice.BROKEN_STACK, suspects, True)
    if first.kind == "failed":
        return RanksFailed("failed", message)
    in_use = _PORT_IN_USE.search(first.text)
    return RanksFailed("error", message, advice.PORT_IN_USE if in_use else advice.BROKEN_CHECK)


def _hang(events: Sequence[Event], members: Sequence[Member], seconds: float) -> RanksFailed:
    steps: dict[int, list[str]] = {member.rank: [] for member in members}
    for event in events:
        if event.kind == "step":
            steps[event.rank].append(event.text)
    finished = {event.rank for event in events if event.kind in ENDINGS}
    least = min(len(steps[rank]) for rank in steps if rank not in finished)
    behind = [rank for rank in steps if rank not in finished and len(steps[rank]) == least]
    at = f"'{steps[behind[0]][-1]}'" if least else "its first step"
    ahead = Counter(names[least] for names in steps.values() if len(names) > least)
    message, suspects = f"No result within {seconds:g} s. ", []
    if not ahead:
        message += f"All ranks are stuck in {at}."
    elif len(behind) <= len(members) / 2:
        message += f"Never arrived at '{ahead.most_common(1)[0][0]}': {name_ranks(behind, members)}, stuck in {at}."
        suspects = behind
    else:
        message += f"Most ranks wait in {at}. Gone on without them: {name_ranks(set(steps) - set(behind), members)}."
    return RanksFailed("timeout", message, f"{advice.HUNG_RANK} {advice.TOO_SLOW}", suspects, True)


def diagnose(events: Sequence[Event], members: Sequence[Member], seconds: float) -> RanksFailed | None:
    """`events` are those of one order, as they came."""
    errors = [event for event in events if event.kind in ("failed", "error", "died")]
    if not errors and sum(event.kind in ENDINGS for event in events) == len(members):
        return None
    failure = _first_error(errors, members) if errors else _hang(events, members, seconds)
    told = [*errors, *(event for event in events if event.kind == "log" and event.text)]
    failure.details = "\n\n".join(f"--- rank {e.rank}, {e.kind} ---\n{e.details or e.text}" for e in told)
    return failure


def narrow_down(wrong: Iterable[Sequence[int]], members: Sequence[Member]) -> tuple[list[int], str]:
    """From the single ranks and the pairs that gave wrong results: the suspects, and the reason."""
    groups = {tuple(group) for group in wrong}
    alone = sorted(group[0] for group in groups if len(group) == 1)
    if len(alone) == len(members):
        return [], "Every rank is wrong even by itself, so suspect the software stack."
    if alone:
        return alone, f"Wrong even in a group of its own: {name_ranks(alone, members)}."
    if (common := sole_common_device(groups)) is not None:
        return [common], f"Tried in pairs, all that are wrong include {name_ranks([common], members)}."
    links = "; ".join(name_ranks(group, members) for group in sorted(groups)[:_MOST_NAMED])
    return [], f"Tried in pairs, these links are wrong: {links}." if groups else "Tried in pairs, all ranks are right."
