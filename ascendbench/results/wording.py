"""Figures, judgements and verdicts in words. The judges and the renderers both use these."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence

from ascendbench.results.model import (
    Cause,
    Check,
    Judgement,
    KnownFailure,
    Metric,
    Report,
    Symptom,
    counted,
    name_devices,
    on_devices,
)

_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
_REFERENCES = {
    "limit": "the limit",
    "peers": "the other cards",
    "history": "earlier runs",
    "drift": "the pinned runs",
    "peak": "the peak",
}
_MANY_TIMES = 100  # From here on "99% below" would hide how far below it is.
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

WHAT_A_CARD_DOES: dict[Symptom | None, str] = {
    "wrong": "gives wrong results",
    "slow": "is slow",
    "throttled": "throttles",
    "too_fast": "is timed wrongly",
    "hung": "hangs",
    "crashed": "crashes",
    "device_fault": "reports a fault",
    "not_opened": "cannot be opened",
    "bad_clock": "has a wrong clock",
    "call_failed": "refuses calls",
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


def percent(fraction: float | None) -> str:
    """Writes a fraction as a percentage, with a decimal only under 10%. None is "unknown"."""
    if fraction is None:
        return "unknown"
    return f"{100 * fraction:,.{1 if abs(fraction) < 0.0995 else 0}f}%"


def difference(value: float, reference: float) -> str:
    """Says where a figure lies beside another, in words that go before the other's name.

    60 against 100 is "40% below", and 300 against 100 is "3.00 times as high as". A percentage is always one of the
    reference, so that the reader can work it out from the two figures.
    """
    if math.isclose(value, reference, rel_tol=5e-4):  # It would read "0.0% below".
        return "the same as"
    side = "below" if value < reference else "above"
    if value <= 0 or reference <= 0 or not 1 / _LARGEST_RATIO < value / reference < _LARGEST_RATIO:
        return f"far {side}"
    share = value / reference
    if share >= 2:
        return f"{figure(share)} times as high as"
    if share <= 1 / _MANY_TIMES:
        return f"{figure(1 / share)} times lower than"
    return f"{percent(abs(share - 1))} {side}"


def speed_change(speed: float) -> str:
    """Puts a ratio of speeds in words: 0.6 is "40% less speed", and 3 is "3.00 times the speed"."""
    if not 1 / _LARGEST_RATIO < speed < _LARGEST_RATIO:
        return "far slower" if speed < 1 else "far faster"
    if speed <= 1 / _MANY_TIMES:
        return f"{figure(1 / speed)} times slower"
    if speed >= 2:
        return f"{figure(speed)} times the speed"
    return f"{percent(abs(speed - 1))} {'less' if speed < 1 else 'more'} speed"


def ratio(speed: float) -> str:
    """Writes a ratio of speeds with two decimals. One that comes from a figure of 0 has no number."""
    if not 1 / _LARGEST_RATIO < speed < _LARGEST_RATIO:
        return speed_change(speed)
    return f"{speed:.2f}" if 0.1 <= speed < 10 else figure(speed)


def interval(ends: tuple[float, float] | None) -> str:
    """Writes the interval of a ratio. One whose ends are 100 times apart tells a reader nothing."""
    if ends is None:
        return "noise unknown"
    if not 1 / _LARGEST_RATIO < ends[0] <= ends[1] < _LARGEST_RATIO:
        return ""
    return "too noisy" if ends[1] > _MANY_TIMES * ends[0] else span(ends, ratio)


def against(metric: Metric, judgement: Judgement) -> str:
    """Says how the figure stands against one judge's reference, such as "23% below the other cards (4.00)"."""
    reference = judgement.reference
    if judgement.judge == "peak" and reference > 0:
        return f"{percent(metric.value / reference)} of the peak ({figure(reference)})"
    name = "the other links" if judgement.judge == "peers" and metric.link else _REFERENCES[judgement.judge]
    return f"{difference(metric.value, reference)} {name} ({figure(reference)})"


def describe_noise(detectable: float | None) -> str:
    """Says how large a loss of speed the noise could hide. `detectable` is as in a `Metric`."""
    if detectable is None:
        return "Its noise is not known."
    if detectable >= 1:
        return "Noise could hide half of its speed."
    return f"Noise could hide a loss of {percent(1 - 1 / (1 + detectable))} of its speed."


def span(values: Iterable[float], write: Callable[[float], str] = figure) -> str:
    """Writes the range of some figures as "3.33 to 10.0", or as one figure if both ends read the same."""
    ordered = sorted(values)
    return " to ".join(dict.fromkeys([write(ordered[0]), write(ordered[-1])]))


def describe_repeats(metric: Metric) -> str:
    """Says what further measurements of a figure gave. It is empty if there were none."""
    repeats = [value for value in metric.repeats if value is not None]
    return f"{counted(len(repeats), 'further measurement')} gave {span(repeats)}." if repeats else ""


def describe_onset(judgement: Judgement) -> str:
    """Says since when a figure has been slow, and what changed then. It is empty without a history."""
    if not judgement.since:
        return ""
    run = judgement.since if judgement.since == "this run" else f"the run of {judgement.since}"
    return f"First seen in {run}, with {', '.join(judgement.stack_changes) or 'no change of the stack'}."


def is_timing_error(judgement: Judgement) -> bool:
    """Tells whether a figure failed for being faster than the chip can be."""
    return judgement.judge == "peak" and judgement.verdict == "fail" and judgement.worse < 0


def describe_judgement(metric: Metric, judgement: Judgement) -> str:
    """Says how the figure stands against one judge's reference, what its repeats gave, and since when."""
    sentences = [
        f"{metric.name} is {figure(metric.value)} {metric.unit}, {against(metric, judgement)}.",
        "No chip can do that, so the timing is wrong." if is_timing_error(judgement) else "",
        describe_repeats(metric),
        describe_onset(judgement),
    ]
    return " ".join(filter(None, sentences))


def listed(names: Sequence[object], most: int = 4, separator: str = "") -> str:
    """Joins names as "a, b and c", or with a `separator` between each two. Past `most` names, the rest are counted."""
    words = [str(name) for name in names[:most]]
    if names[most:]:
        return f"{(separator or ', ').join(words)} and {len(names) - most} more"
    return separator.join(words) if separator else " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def first_lines(lines: Sequence[str], most: int, noun: str) -> list[str]:
    """Gives at most so many lines, and then one that counts the rest as more of the `noun`."""
    return [*lines[:most], *([f"There are {len(lines) - most} more {noun}."] if lines[most:] else [])]


def time_span(seconds: float) -> str:
    """Writes a length of time as "42 s", "3 min 20 s" or "2 h 5 min"."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")
    return f"{minutes} min {rest} s".removesuffix(" 0 s") if minutes >= 2 else f"{round(seconds)} s"


def moment(started: str) -> str:
    """Writes a stored time to the minute, with its zone: "2026-03-04 02:00 +08:00"."""
    match = re.fullmatch(r"(\d{4}-\d\d-\d\d)T(\d\d:\d\d)[\d:.]*(Z|[+-][\d:]+)?", started)
    return " ".join(filter(None, match.groups())).replace("Z", "UTC") if match else started


def cards_of(report: Report) -> str:
    """Counts a run's cards by their kind: "8 x Ascend910B3"."""
    counts = Counter(device.name for device in report.devices)
    return ", ".join(f"{count} x {name}" for name, count in counts.items()) or "no device"


def base_title_of(check: Check) -> str:
    """Gives a check's title without its variant. One that was stored without a title is named after its function."""
    if check.title:
        return check.base_title
    words = check.base_id.rpartition("::")[2].removeprefix("test_").replace("_", " ")
    return words[:1].upper() + words[1:]


def title_of(check: Check) -> str:
    """Gives a check's title, with its variant."""
    return check.title or base_title_of(check) + (f" ({check.variant})" if check.variant else "")


def suite_and_file(check_id: str) -> tuple[str, str]:
    """Gives the two parts of an id before its function. The file is empty where it is a suite by itself."""
    suite, _, file = check_id.partition("::")[0].partition("/")
    return suite, file


def areas_of(check_ids: Sequence[str]) -> str:
    """Names the parts of the machine that some checks are about, after their files: "transfer (host link)"."""
    files: dict[str, dict[str, None]] = {}
    for suite, file in map(suite_and_file, check_ids):
        files.setdefault(suite, {})["" if file == suite else file.replace("_", " ")] = None
    named = [f"{suite} ({', '.join(own)})" if all(own) and len(own) <= 2 else suite for suite, own in files.items()]
    return listed(named if len(named) <= 2 else list(files))


def repetitions_of(check: Check) -> dict[str, str]:
    """Lists the work of a burn that has repeated its bits, and the work that was held to its tolerance."""
    alike, varied = [], []
    for each in (each for each in check.repetitions if each.calls):
        name = each.work if each.is_exact else f"{each.work} of random data"
        if each.varied:
            varied.append(f"{name} ({each.varied:,} of {each.calls:,} calls varied)")
        else:
            alike.append(f"{name} ({counted(each.calls, 'call')})")
    groups = {"Repeated bit for bit": alike, "Did not repeat, and was held to its tolerance": varied}
    return {label: "; ".join(names) for label, names in groups.items() if names}


def blamed(check: Check) -> str:
    """Names the ranks or the devices that a failure points at."""
    return name_devices(check.blames_ranks, "rank") if check.blames_ranks else name_devices(check.blames)


def describe_cause(check: Check) -> str:
    """Gives the cause of a failure as a short sentence. It is empty for a check that has no cause."""
    if check.cause is None:
        return ""
    if check.rule == "slot":
        return f"The slot of {blamed(check)} is at fault. The card itself is as fast as that slot allows."
    if check.cause == "host" and check.blames_ranks:
        return f"The host of {blamed(check)} is at fault, not a card."
    if check.cause == "link" and (check.blames or check.blames_ranks):
        return f"A link or a port of {blamed(check)} is at fault, and the card itself may be sound."
    if check.cause != "card":
        return _CAUSES_BY_SYMPTOM.get(check.symptom or "", _CAUSES[check.cause])
    if check.blames_ranks:
        many = len(check.blames_ranks) > 1
        return f"The card{'s' * many} of {blamed(check)} {'are' if many else 'is'} at fault."
    cards = check.blames or (check.devices if len(check.devices) == 1 else [])
    if not cards:
        return _CAUSES["card"]
    return f"The card{'s are' if cards[1:] else ' is'} at fault: {name_devices(cards)}."


def describe_known(rule: KnownFailure, failures: Sequence[tuple[str, Sequence[int]]]) -> str:
    """Says what a rule of `[[known]]` suspends. Each failure is a check's id and its devices."""
    ids = list(dict.fromkeys(id for id, _ in failures))
    where = on_devices({device for _, devices in failures for device in devices})
    return f"Known until {rule.until}: {counted(len(ids), 'failed check')} in {areas_of(ids)}{where}. {rule.reason}"


def verdict_line(report: Report) -> str:
    """Gives the run's verdict in one line, with the cards at fault and the reasons."""
    blamed = [device.id for device in report.devices if device.verdict == "fail"]
    ranks = [f"rank {each.rank} ({each.host}, device {each.device})" for each in report.ranks if each.verdict == "fail"]
    at_fault = ", ".join(ranks) or (name_devices(blamed) if blamed else "")
    reasons = [f"{at_fault} at fault", *report.reasons] if at_fault else report.reasons
    return report.verdict.upper() + (f": {'; '.join(reasons)}" if reasons else "")
