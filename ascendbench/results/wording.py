"""Figures, judgements and verdicts in words. The judges and the renderers both use these."""

import math
import re

from ascendbench.results.model import Judgement, Metric, Report, counted, name_devices

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_REFERENCES = {"limit": "the limit", "peers": "its peers", "history": "earlier runs", "drift": "the pinned runs"}


def printable(text: str) -> str:
    """Control characters spelt out: they would drive a terminal, and XML cannot hold them."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def figure(value: float) -> str:
    """Three significant digits, and no exponent."""
    if not value or not math.isfinite(value):
        return f"{value:g}"
    exponent = int(f"{value:.2e}".partition("e")[2])
    return f"{value:,.{max(0, 2 - exponent)}f}"


def how_much(worse: float) -> str:
    ratio = 1 + worse if worse >= 0 else 1 / max(1 + worse, 1e-9)
    amount = f"{figure(ratio)} times" if ratio >= 2 else f"{100 * (ratio - 1):.1f}%"
    return f"{amount} {'worse' if worse >= 0 else 'better'}"


def percent(fraction: float | None) -> str:
    return "unknown" if fraction is None else f"{100 * fraction:,.1f}%"


def describe_judgement(metric: Metric, judgement: Judgement) -> str:
    text = (
        f"{metric.name} is {figure(metric.value)} {metric.unit}, against {figure(judgement.reference)} for "
        f"{_REFERENCES[judgement.judge]}: {how_much(judgement.worse)}"
    )
    repeats = sum(value is not None for value in metric.repeats)
    text += f" in {counted(repeats, 'further measurement')}." if repeats else "."
    if judgement.since:
        text += (
            f" First seen in {judgement.since if judgement.since == 'this run' else 'the run of ' + judgement.since}"
        )
        text += f", with {', '.join(judgement.stack_changes) or 'no change of the stack'}."
    return text


def verdict_line(report: Report) -> str:
    blamed = [device.id for device in report.devices if device.verdict == "fail"]
    ranks = [f"rank {each.rank} ({each.host}, device {each.device})" for each in report.ranks if each.verdict == "fail"]
    culprits = ", ".join(ranks) or (name_devices(blamed) if blamed else "")
    reasons = [*([f"{culprits} at fault"] if culprits else []), *report.reasons]
    return report.verdict.upper() + (f": {'; '.join(reasons)}" if reasons else "")
