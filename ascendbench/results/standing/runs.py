"""What is kept of a report when many are judged together."""

import re
from collections.abc import Sequence
from datetime import date
from typing import NamedTuple

import msgspec
import numpy as np

from ascendbench.results.model import (
    PRESENCE,
    Cause,
    Cell,
    Emulation,
    KnownFailure,
    Method,
    Outcome,
    PortSetting,
    Replay,
    Requirement,
    Symptom,
    Where,
)

DAY = 24 * 3600
WHOLE_RUN = "run"
"""It stands for a check's id where the run as a whole has failed, or has not finished."""
_MADE_UP = re.compile(r"EMULATED-\d+")


class Card(NamedTuple):
    """A device of a run."""

    id: int
    name: str
    serial: str | None
    key: str | None
    """Its serial and its chip. None if the serial is unknown, a placeholder or a stand-in."""
    memory_mb: int | None = None
    host_link: float | None = None
    """The peak of its copies from the host, which its slot sets."""

    @property
    def is_unique(self) -> bool:
        """Whether no other host can have a card with this key. Every emulated machine has the same serials."""
        return bool(self.key) and not _MADE_UP.fullmatch(self.serial or "")


class Result(NamedTuple):
    """How a check ended in a run."""

    id: str
    devices: tuple[int, ...]
    outcome: Outcome
    suite: str
    title: str
    is_built_in: bool
    seconds: float
    """How long it was asked to last. It is 0 for a check that has no such length."""
    judges: frozenset[str]

    @property
    def where(self) -> Where:
        """Its id and its devices."""
        return self.id, self.devices


class Column(NamedTuple):
    """A figure that runs have in common."""

    check: str
    devices: tuple[int, ...]
    metric: str
    method: Method
    title: str
    """That of its check."""
    headline: str | None
    size: int | None
    peers: bool
    ceiling: str | None

    @property
    def key(self) -> str:
        """Its `figure_key`."""
        return f"{self.check} {self.metric} {list(self.devices)}"


class Failure(msgspec.Struct, kw_only=True, omit_defaults=True):
    """A check that failed or, with the outcome `not_run`, was due and did not run."""

    check: str
    title: str
    devices: list[int]
    outcome: Outcome
    message: str
    cause: Cause | None = None
    rule: str = ""
    symptom: Symptom | None = None
    device: int | None = None
    """The card that is at fault, or that is gone."""
    serial: str | None = None
    blames: list[int] = []
    cause_in_words: str = ""
    next_step: str = ""
    repeat: str = ""
    judges: list[str] = []
    """Those that failed its figures, or the options that the run did not meet."""
    loss: float | None = None
    """The sum of its slow figures' gaps. None where more than speed is wrong."""
    since: str = ""
    """When the first of the runs started in which it has failed."""
    known: KnownFailure | None = None

    @property
    def is_suspended(self) -> bool:
        """Whether `[[known]]` keeps it from failing its host today."""
        return self.known is not None and self.known.holds_on(date.today())

    @property
    def where(self) -> Where:
        """Its check and its devices."""
        return self.check, tuple(self.devices)

    @property
    def is_absence(self) -> bool:
        """Whether something is missing: a result, a card or a file."""
        return self.outcome == "not_run" or self.check == PRESENCE


class Findings(NamedTuple):
    """What a check found out, beside its outcome and its figures."""

    facts: tuple[tuple[str, str], ...]
    cells: tuple[Cell, ...]
    replay: Replay | None = None


class Run(msgspec.Struct, kw_only=True):
    """One host's part in one run."""

    id: str
    has_own_id: bool
    """The first release stored none, so two of its runs may have the same."""
    host: str
    started: str
    time: float
    is_dated: bool
    """Whether its time can be believed, so that it is known which runs came before it."""
    has_own_name: bool
    """Whether its host's name is neither a stand-in nor one that many machines have."""
    duration: float
    target: str
    ran_on_the_host: bool
    """Whether its devices are the host itself, which has no serial."""
    emulated: bool
    emulation: Emulation | None
    level: str
    versions: dict[str, str | None]
    host_settings: tuple[tuple[str, str], ...]
    release: tuple[str | None, tuple[tuple[str, str], ...]]
    """Its version of ascendbench and its list of suites, which tell one release from another."""
    suites: frozenset[str]
    """The built-in suites of that release."""
    world: tuple[str, ...]
    """For a run on several hosts, the card or the host of each rank."""
    complete: bool
    passed: bool
    options: frozenset[str]
    """Those that ask for more than right results."""
    selection: str | None
    partial_suites: list[str]
    required: Requirement | None
    known: list[KnownFailure]
    sampled: frozenset[str]
    named_devices: list[int]
    cards: tuple[Card, ...]
    results: tuple[Result, ...]
    failures: list[Failure]
    warnings: list[str]
    columns: np.ndarray
    """The numbers of its figures. The next two arrays have an item for each."""
    values: np.ndarray
    """The median of all measurements, since the first may be a stray."""
    is_good: np.ndarray
    """Whether it may serve as a baseline: the run finished, its check passed, and its cards are not at fault."""
    errors: Sequence[float] = []
    """The standard error of each figure. This and what follows is kept only by a `Reducer` that is `detailed`."""
    best_samples: dict[int, float] = {}
    """By column, the badness of the best sample of a figure whose samples scatter."""
    handicaps: dict[int, float] = {}
    findings: dict[Where, Findings] = {}
    free_mb: dict[int, int] = {}
    ports: list[PortSetting] = []

    @property
    def is_told(self) -> bool:
        """Whether it can be told from a run of another machine. Where cards have serials, a name is not enough."""
        if not self.cards or self.ran_on_the_host:
            return self.has_own_name
        return any(card.key and (self.has_own_name or card.is_unique) for card in self.cards)
