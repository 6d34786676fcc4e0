"""Figures, judgements and verdicts in words. The judges and the renderers both use these."""

import math
import re

from ascendbench.results.model import Cause, Check, Judgement, Metric, Report, counted, name_devices

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_REFERENCES = {
    "limit": "the limit",
    "peers": "its peers",
    "history": "earlier runs",
    "drift": "the pinned runs",
    "peak": "its peak",
}
_LARGEST_RATIO = 1e9  # A larger one comes from a figure that is 0 or has changed its sign, and means nothing.
_CAUSES: dict[Cause, str] = {
    "card": "A card is at fault.",
    "link": "A link between cards is at fault.",
    "host": "The host is at fault, not a card.",
    "stack": "The software stack is at fault, not a card.",
    "check": "The check itself is at fault, not a card.",
    "unknown": "The cause is unknown, and no card is named.",
}
_CAUSES_BY_SYMPTOM = {
    "internal": "ascendbench itself is at fault, not a card.",
    "bad_request": "The options or the config do not fit this machine.",
}


def printable(text: str) -> str:
    """Spells out control characters, which would drive a terminal and which XML cannot hold."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def figure(value: float) -> str:
    """Writes a number with three significant digits, and no exponent."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:,.{max(0, 2 - exponent)}f}"


def how_much(worse: float) -> str:
    """Puts a change in words: 0.1 is "10.0% worse", and -0.5 is "2.00 times better"."""
    direction = "worse" if worse >= 0 else "better"
    if not 1 / _LARGEST_RATIO < 1 + worse < _LARGEST_RATIO:
        return f"far {direction}"
    ratio = 1 + worse if worse >= 0 else 1 / (1 + worse)
    amount = f"{figure(ratio)} times" if ratio >= 2 else f"{100 * (ratio - 1):.1f}%"
    return f"{amount} {direction}"


def percent(fraction: float | None) -> str:
    """Writes a fraction as a percentage, and None as "unknown"."""
    return "unknown" if fraction is None else f"{100 * fraction:,.1f}%"


def describe_judgement(metric: Metric, judgement: Judgement) -> str:
    """Says how the figure stands against one judge's reference, and since when."""
    text = (
        f"{metric.name} is {figure(metric.value)} {metric.unit}, against {figure(judgement.reference)} for "
        f"{_REFERENCES[judgement.judge]}: {how_much(judgement.worse)}"
    )
    repeats = sum(value is not None for value in metric.repeats)
    text += f" in {counted(repeats, 'further measurement')}." if repeats else "."
    if judgement.since:
        run = judgement.since if judgement.since == "this run" else f"the run of {judgement.since}"
        text += f" First seen in {run}, with {', '.join(judgement.stack_changes) or 'no change of the stack'}."
    return text


def describe_cause(check: Check) -> str:
    """Gives the cause of a failure as a short sentence. It is empty for a check that has no cause."""
    if check.cause is None:
        return ""
    if check.cause != "card":
        return _CAUSES_BY_SYMPTOM.get(check.symptom or "", _CAUSES[check.cause])
    if check.blames_ranks:
        ranks = ", ".join(map(str, check.blames_ranks))
        return (
            f"The cards of ranks {ranks} are at fault."
            if check.blames_ranks[1:]
            else f"The card of rank {ranks} is at fault."
        )
    cards = check.blames or (check.devices if len(check.devices) == 1 else [])
    if not cards:
        return _CAUSES["card"]
    return f"The card{'s are' if cards[1:] else ' is'} at fault: {name_devices(cards)}."


def verdict_line(report: Report) -> str:
    """Gives the run's verdict in one line, with the cards at fault and the reasons."""
    blamed = [device.id for device in report.devices if device.verdict == "fail"]
    ranks = [f"rank {each.rank} ({each.host}, device {each.device})" for each in report.ranks if each.verdict == "fail"]
    at_fault = ", ".join(ranks) or (name_devices(blamed) if blamed else "")
    reasons = [f"{at_fault} at fault", *report.reasons] if at_fault else report.reasons
    return report.verdict.upper() + (f": {'; '.join(reasons)}" if reasons else "")
