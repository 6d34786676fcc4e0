"""Many hosts' reports as one. Each is boiled down as it is read, so only a row of numbers is kept for a card."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import numpy as np

from ascendbench.errors import InputError
from ascendbench.results import wording
from ascendbench.results.model import EMULATED_NOTICE, FAILURES, Report, counted, moment
from ascendbench.results.speed import noise
from ascendbench.results.speed.rules import Tolerance, tolerance_of

_VERSIONS = ("cann", "driver", "firmware", "torch", "torch_npu", "cuda")
_LEAST_CARDS = 4
_MOST_REASONS = 3
_BINS = 40


class Suspect(msgspec.Struct, kw_only=True):
    host: str
    device: int | None
    """None where the host failed, and no card is to blame."""
    serial: str | None = None
    worse: float | None = None
    reasons: list[str]


class Spread(msgspec.Struct):
    title: str
    unit: str
    edges: list[float]
    counts: list[int]


class Group(msgspec.Struct, kw_only=True):
    soc: str
    level: str
    stack: dict[str, str | None]
    hosts: list[str]
    cards: int
    metrics: int
    inconclusive: int
    spreads: list[Spread]


class Fleet(msgspec.Struct, kw_only=True):
    notice: str | None
    verdict: Literal["pass", "fail"]
    hosts: int
    suspects: list[Suspect]
    missing: list[str]
    odd_versions: list[str]
    groups: list[Group]

    @property
    def _headline(self) -> str:
        found = f"{counted(len(self.suspects), 'suspect')} among {counted(self.hosts, 'host')}"
        return f"{self.verdict.upper()}: {found}" + (f"; {len(self.missing)} never reported" if self.missing else "")


class _Column(NamedTuple):
    check: str
    metric: str
    unit: str
    better: str
    pool: str
    headline: tuple[str, int] | None


class _Card(NamedTuple):
    host: str
    id: int
    serial: str | None
    kind: tuple[str, str, str, tuple[str | None, ...]]
    columns: np.ndarray
    values: np.ndarray


class _Summary(NamedTuple):
    moment: float
    cards: list[_Card]
    failures: list[Suspect]


def _failures(report: Report) -> list[Suspect]:
    def reasons(id: int | None) -> list[str]:
        failed = (each for each in report.checks if each.outcome in FAILURES and id in (None, *each.devices))
        return [f"{each.id}: {each.message.partition(chr(10))[0]}" for each in failed][:_MOST_REASONS]

    host = report.host.name
    suspects = [
        Suspect(host=host, device=each.id, serial=each.serial, reasons=reasons(each.id) or [each.note])
        for each in report.devices
        if each.verdict == "fail"
    ]
    if report.verdict == "fail" and not suspects:
        return [Suspect(host=host, device=None, reasons=[wording.verdict_line(report), *reasons(None)])]
    return suspects


def _summarise(report: Report, columns: dict[_Column, int]) -> _Summary:
    rows: dict[int, dict[int, float]] = defaultdict(dict)
    for check in report.checks:
        for metric in check.metrics if len(check.devices) == 1 else ():
            if metric.value > 0 and metric.peers:
                headline = (metric.headline, metric.size or 0) if metric.headline else None
                column = _Column(check.id, metric.name, metric.unit, metric.better, noise.pool_of(metric), headline)
                rows[check.devices[0]][columns.setdefault(column, len(columns))] = noise.badness(metric, metric.value)
    stack, cards = tuple(report.stack.get(name) for name in _VERSIONS), []
    for device in report.devices:
        row, kind = rows[device.id], (device.name, report.target, report.level, stack)
        numbers = np.fromiter(row, np.int32), np.fromiter(row.values(), np.float32)
        cards.append(_Card(report.host.name, device.id, device.serial, kind, *numbers))
    return _Summary(moment(report.started), cards, _failures(report) if report.verdict == "fail" else [])


def _least_changes(gaps: np.ndarray, columns: Sequence[_Column]) -> np.ndarray:
    """For each column. Chance is as likely to make a card look fast, so the fast side shows how heavy its tail is."""
    counts, pools = np.isfinite(gaps).sum(0), np.array([column.pool for column in columns])
    sigmas = np.maximum(noise.MAD_TO_SIGMA * np.nanmedian(np.abs(gaps), 0), 1e-4) * counts / (counts - 1)
    for pool in set(pools):
        sigmas[pools == pool] = np.maximum(sigmas[pools == pool], np.median(sigmas[pools == pool]))
    normal = noise.quantile(noise.FALSE_ALARMS / counts.sum(), max(float(np.median(counts)), 20))
    fastest = np.sort(np.nan_to_num(-gaps / sigmas).max(1))
    least: np.ndarray = sigmas * np.clip(1.2 * fastest[-3], normal, 3 * normal)
    return least


def _value(column: _Column, bad: float | np.ndarray) -> np.ndarray:
    return np.exp(np.multiply(bad, 1 if column.better == "lower" else -1))


def _spreads(table: np.ndarray, columns: Sequence[_Column]) -> Iterator[Spread]:
    """Of each headline figure, at the largest size that most cards ran."""
    common = (place for place in range(len(columns)) if np.isfinite(table[:, place]).mean() > 0.5)
    marked = sorted((headline[1], place, headline[0]) for place in common if (headline := columns[place].headline))
    for title, place in {title: place for _, place, title in marked}.items():
        values = _value(columns[place], table[np.isfinite(table[:, place]), place].astype(float))
        counts, edges = np.histogram(values, _BINS, (0.99 * values.min(), 1.01 * values.max()))
        yield Spread(title, columns[place].unit, edges.tolist(), counts.tolist())


def _judge_group(
    cards: Sequence[_Card], known: Sequence[_Column], tolerances: Sequence[Tolerance]
) -> tuple[Group, list[Suspect]]:
    soc, target, level, stack = cards[0].kind
    counts = np.bincount(np.concatenate([card.columns for card in cards]), minlength=len(known))
    used = np.flatnonzero(counts >= _LEAST_CARDS)
    columns, table = [known[place] for place in used.tolist()], np.full((len(cards), len(used)), np.nan, np.float32)
    for values, card in zip(table, cards, strict=True):
        kept = counts[card.columns] >= _LEAST_CARDS
        values[np.searchsorted(used, card.columns[kept])] = card.values[kept]
    suspects, unclear = [], int(np.count_nonzero(counts)) - len(columns)
    if columns:
        rules = [rule for rule in tolerances if rule.applies_to_run(target, level, [soc])]
        allowed = np.log1p([tolerance_of(rules, column.check, column.metric) for column in columns])
        gaps = table - (norms := np.nanmedian(table, 0))
        least = _least_changes(gaps, columns)
        slow, unclear = gaps > np.maximum(least, allowed), unclear + int((least > allowed).sum())
        for row in np.flatnonzero(slow.any(1)).tolist():
            card, worst = cards[row], sorted(np.flatnonzero(slow[row]).tolist(), key=lambda place: -gaps[row, place])
            reasons = []
            for place in worst[:_MOST_REASONS]:
                column = columns[place]
                value, norm = (wording.figure(float(_value(column, x[place]))) for x in (table[row], norms))
                reasons.append(f"{column.check}: {column.metric} is {value} {column.unit}, against {norm}.")
            reasons += [f"And {len(worst) - _MOST_REASONS} more."] if worst[_MOST_REASONS:] else []
            worse = round(math.expm1(min(50, float(np.median(gaps[row, worst])))), 4)
            suspects.append(Suspect(host=card.host, device=card.id, serial=card.serial, worse=worse, reasons=reasons))
    group = Group(
        soc=soc,
        level=level,
        stack={name: version for name, version in zip(_VERSIONS, stack, strict=True) if version},
        hosts=sorted({card.host for card in cards}),
        cards=len(cards),
        metrics=int(np.count_nonzero(counts)),
        inconclusive=unclear,
        spreads=list(_spreads(table, columns)),
    )
    return group, suspects


def _odd_versions(groups: Sequence[Group]) -> Iterator[str]:
    for soc in dict.fromkeys(group.soc for group in groups):
        for name in _VERSIONS:
            hosts: dict[str, list[str]] = defaultdict(list)
            for group in (group for group in groups if group.soc == soc):
                hosts[group.stack.get(name) or "none"] += group.hosts
            (usual, _), *odd = Counter({version: len(names) for version, names in hosts.items()}).most_common()
            for version, count in odd:
                named = ", ".join(hosts[version][:10]) + (f" and {count - 10} more" if count > 10 else "")
                yield f"{name} is {version} on {named}; most {soc} hosts have {usual}."


def _is_same_host(first: _Summary, second: _Summary) -> bool:
    """Of two with one name, which containers often have."""
    ours, theirs = ({card.serial for card in each.cards if card.serial} for each in (first, second))
    return not (ours and theirs and ours.isdisjoint(theirs))


def merge(reports: Iterable[Report], expected: Sequence[str] = (), tolerances: Sequence[Tolerance] = ()) -> Fleet:
    """Of a host's reports, the latest counts."""
    columns: dict[_Column, int] = {}
    hosts: dict[str, list[_Summary]] = defaultdict(list)
    emulated = set()
    for report in reports:
        emulated.add(report.emulated)
        if len(emulated) > 1:
            raise InputError(
                f"emulated runs and others cannot be merged; that of {report.host.name} is the first odd one"
            )
        summary, namesakes = _summarise(report, columns), hosts[report.host.name]
        earlier = next((each for each in namesakes if _is_same_host(each, summary)), None)
        if earlier is None or summary.moment >= earlier.moment:
            namesakes[:] = [*(each for each in namesakes if each is not earlier), summary]
    summaries = [summary for namesakes in hosts.values() for summary in namesakes]
    kinds = defaultdict(list)
    for card in (card for summary in summaries for card in summary.cards):
        kinds[card.kind].append(card)
    judged = [_judge_group(cards, list(columns), tolerances) for cards in sorted(kinds.values(), key=len, reverse=True)]
    failed = {(each.host, each.device, each.serial): each for summary in summaries for each in summary.failures}
    slow = [each for _, suspects in judged for each in suspects if (each.host, each.device, each.serial) not in failed]
    suspects = [*failed.values(), *sorted(slow, key=lambda each: -(each.worse or 0))]
    present = {form for name in hosts for form in (name.lower(), name.lower().partition(".")[0])}
    missing = [name for name in expected if name.lower() not in present]
    groups = [group for group, _ in judged]
    return Fleet(
        notice=EMULATED_NOTICE if True in emulated else None,
        verdict="fail" if suspects or missing else "pass",
        hosts=len(summaries),
        suspects=suspects,
        missing=missing,
        odd_versions=list(_odd_versions(groups)),
        groups=groups,
    )
