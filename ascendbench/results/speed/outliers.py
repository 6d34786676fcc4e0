"""The statistics of a fleet: which cards are slower than the others of their kind."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from ascendbench.results import wording
from ascendbench.results.speed import noise
from ascendbench.results.speed.decision import TEN_TIMES
from ascendbench.results.speed.hosts import MOST_REASONS, VERSIONS, Card, Column, Suspect
from ascendbench.results.speed.rules import Tolerance, tolerance_of

_LEAST_CARDS = 4  # Fewer tell nothing of the noise, and only a card that is ten times slower stands out.
_BINS = 40


class Spread(msgspec.Struct):
    """A histogram of one headline figure over the cards."""

    title: str
    unit: str
    edges: list[float]
    counts: list[int]


class Group(msgspec.Struct, kw_only=True):
    """The cards of one SoC, level and stack. `inconclusive` counts the metrics whose noise exceeds their tolerance."""

    soc: str
    level: str
    stack: dict[str, str | None]
    hosts: list[str]
    cards: int
    metrics: int
    inconclusive: int
    spreads: list[Spread]


def _medians(table: np.ndarray) -> np.ndarray:
    """Of each column. With few cards, or between 0 and another figure, the better of the middle two counts."""
    counts = np.isfinite(table).sum(0)
    ordered, places = np.sort(table, 0), np.arange(table.shape[1])  # NaN sorts last
    low, high = ordered[(counts - 1) // 2, places], ordered[counts // 2, places]
    medians: np.ndarray = np.where((counts < _LEAST_CARDS) | (high - low > TEN_TIMES), low, (low + high) / 2)
    return medians


def _least_changes(gaps: np.ndarray, pools: np.ndarray) -> np.ndarray:
    """For each column, the gap that chance hardly explains among this many cards and figures."""
    counts = np.isfinite(gaps).sum(0)
    sigmas = np.maximum(noise.MAD_TO_SIGMA * np.nanmedian(np.abs(gaps), 0), 1e-4) * counts / (counts - 1)
    for pool in set(pools):  # With few cards a column often looks quiet by chance, so none counts as below its pool.
        sigmas[pools == pool] = np.maximum(sigmas[pools == pool], np.median(sigmas[pools == pool]))
    normal = noise.quantile(noise.FALSE_ALARMS / counts.sum(), max(float(np.median(counts)), 20))
    # Chance is as likely to make a card look fast, so the fast side shows how heavy its tail is.
    # The third fastest card is taken, since one or two may truly be faster.
    fastest = np.sort(np.nan_to_num(-gaps / sigmas).max(1))
    least: np.ndarray = sigmas * np.clip(1.2 * fastest[-3], normal, 3 * normal)
    return least


class Norms:
    """What is normal for the cards of one kind. `known` lists all columns, by their numbers."""

    def __init__(self, cards: Sequence[Card], known: Sequence[Column], tolerances: Sequence[Tolerance]) -> None:
        self.cards, self.kind = cards, cards[0].kind
        self._numbers, counts = np.unique(np.concatenate([card.columns for card in cards]), return_counts=True)
        self._columns = [known[number] for number in self._numbers.tolist()]
        self._table = self._table_of(cards)
        self._norms = _medians(self._table)
        rules = [rule for rule in tolerances if rule.applies_to_run(self.kind.target, self.kind.level, [self.kind.soc])]
        allowed = np.log1p([tolerance_of(rules, column.check, column.metric) for column in self._columns])
        least, enough = np.full(len(self._columns), math.inf), counts >= _LEAST_CARDS
        if enough.any():
            pools = np.array([column.pool for column in self._columns])
            least[enough] = _least_changes((self._table - self._norms)[:, enough], pools[enough])
        self._bars = np.maximum(allowed, np.minimum(least, TEN_TIMES))
        self._inconclusive = int((least > allowed).sum())

    def _table_of(self, cards: Sequence[Card]) -> np.ndarray:
        """A row of badnesses for each card, with NaN where it lacks a figure."""
        table = np.full((len(cards), len(self._numbers)), np.nan, np.float32)
        for row, card in zip(table, cards, strict=True):
            kept = np.isin(card.columns, self._numbers)
            row[np.searchsorted(self._numbers, card.columns[kept])] = card.values[kept]
        return table

    def _slowness(self, row: np.ndarray) -> tuple[float, list[str]] | None:
        """How much worse the row's slow figures are, and the worst of them in words."""
        gaps = row - self._norms
        slow = sorted(np.flatnonzero(gaps > self._bars).tolist(), key=lambda place: -gaps[place])
        if not slow:
            return None
        reasons = []
        for place in slow[:MOST_REASONS]:
            column = self._columns[place]
            value, norm = (wording.figure(noise.value_of(column.better, float(x[place]))) for x in (row, self._norms))
            reasons.append(f"{column.check}: {column.metric} is {value} {column.unit}, against {norm}.")
        if len(slow) > MOST_REASONS:
            reasons.append(f"And {len(slow) - MOST_REASONS} more.")
        return noise.worse_by(float(np.median(gaps[slow]))), reasons

    def slow_cards(self) -> Iterator[Suspect]:
        """Finds the cards that are slower than the others of their kind."""
        for card, row in zip(self.cards, self._table, strict=True):
            if slowness := self._slowness(row):
                yield Suspect(
                    host=card.host,
                    device=card.id,
                    serial=card.serial,
                    worse=slowness[0],
                    reasons=slowness[1],
                    cause="card",
                    cause_in_words="It is slower than the other cards of its kind.",
                    next_step="Run `ascendbench run --level standard` on this host, which measures a slow card again.",
                )

    def slow_hosts(self, others: Sequence[Card]) -> Iterator[Suspect]:
        """Finds the hosts with another stack whose cards are, as a whole, slower than these."""
        by_host = defaultdict(list)
        for card in others:
            by_host[card.host].append(card)
        for host, cards in by_host.items():
            if slowness := self._slowness(_medians(self._table_of(cards))):
                versions = zip(VERSIONS, cards[0].kind.stack, self.kind.stack, strict=True)
                odd = [
                    f"{name} {own or 'none'} against {usual or 'none'}" for name, own, usual in versions if own != usual
                ]
                yield Suspect(
                    host=host,
                    device=None,
                    worse=slowness[0],
                    reasons=slowness[1],
                    cause="unknown",
                    cause_in_words=f"It is slower than the hosts with the usual stack ({', '.join(odd)}).",
                    next_step="Install the usual stack and run again. If it stays slow, the stack is not the cause.",
                )

    def _spreads(self) -> Iterator[Spread]:
        """Of each headline figure, at the largest size that most cards ran."""
        largest: dict[str, tuple[int, int]] = {}
        for place, column in enumerate(self._columns):
            count = np.isfinite(self._table[:, place]).sum()
            if column.headline and count >= _LEAST_CARDS and count > len(self.cards) / 2:
                title, size = column.headline
                largest[title] = max(largest.get(title, (size, place)), (size, place))
        for title, (_, place) in largest.items():
            column = self._columns[place]
            values = [
                noise.value_of(column.better, bad) for bad in self._table[:, place].tolist() if math.isfinite(bad)
            ]
            margin = 0.01 * max(map(abs, values)) or 1
            counts, edges = np.histogram(values, _BINS, (min(values) - margin, max(values) + margin))
            yield Spread(title, column.unit, edges.tolist(), counts.tolist())

    def group(self) -> Group:
        """Describes these cards for the fleet's report."""
        return Group(
            soc=self.kind.soc,
            level=self.kind.level,
            stack={name: version for name, version in zip(VERSIONS, self.kind.stack, strict=True) if version},
            hosts=sorted({card.host for card in self.cards}),
            cards=len(self.cards),
            metrics=len(self._columns),
            inconclusive=self._inconclusive,
            spreads=list(self._spreads()),
        )
