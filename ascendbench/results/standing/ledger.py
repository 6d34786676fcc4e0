"""The accounts of all hosts that some reports are from, and a row that says where each host stands."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
from msgspec.structs import replace

from ascendbench.results.model import EMULATED_NOTICE, PRESENCE, Report, counted, on_devices, timestamp_of
from ascendbench.results.standing.account import Account, Decision, Holder, HostEvent
from ascendbench.results.standing.identity import by_machine, cloned_keys
from ascendbench.results.standing.reducer import Reducer
from ascendbench.results.standing.runs import WHOLE_RUN, Failure, Run

UNREADABLE = "report"
"""It stands for a check's id where a file cannot be read."""
_ATTEMPT = "attempt"


class Unreadable(NamedTuple):
    """A file that should hold a run. What it would have shown counts as absent."""

    error: str
    time: float
    """When it was made, as far as that is known."""
    folders: Sequence[str] = ()
    """The names on its path, the nearest first. One of them may be that of its host."""
    is_attempt: bool = False
    """Whether it is the note that the latest attempt on the host `folders[0]` gave no report. `error` says why."""

    @property
    def id(self) -> str:
        """What a decision calls it. It stays when the folder of all reports is moved."""
        return "/".join(reversed(self.folders[:2]))

    @property
    def failure(self) -> Failure:
        """What stands against its host."""
        when = datetime.fromtimestamp(self.time).astimezone().isoformat(timespec="seconds")
        absent = Failure(check=UNREADABLE, title="A report", devices=[], outcome="not_run", message="", since=when)
        if self.is_attempt:
            return replace(absent, message=self.error, rule=_ATTEMPT)
        return replace(absent, message=f"A report is unreadable: {self.error}")


class CardStanding(msgspec.Struct):
    """Where one card stands."""

    id: int
    name: str
    serial: str | None
    verdict: Literal["pass", "fail", "untested"]
    burn: float = 0.0
    """In a fleet, the seconds of the longest burn that it has passed."""


class RunEntry(msgspec.Struct, kw_only=True):
    """What ran on a host, and when."""

    id: str
    started: str
    level: str
    suites: list[str]
    burn: float
    """In seconds."""
    is_filtered: bool
    passed: bool
    page: str | None = None
    """The address of its page, or else of its report, from the fleet's page."""


class HostStanding(msgspec.Struct, kw_only=True):
    """Where one host stands. It fails if it has a failure, or if anything is missing."""

    host: str
    verdict: Literal["pass", "fail", "inconclusive", "retired"]
    cards: list[CardStanding] = []
    failures: list[Failure] = []
    missing: list[str] = []
    """What was due and has not been shown: checks, cards, a run that did not finish, or a file."""
    no_report: str | None = None
    """Why the latest `run --hosts` got no report from it."""
    shortfalls: list[str] = []
    """In a fleet, in what it falls short of `[require]`."""
    known: list[Failure] = []
    """The failures that `[[known]]` suspends today."""
    first_bad_run: str | None = None
    """When the first run started of which something still stands against the host."""
    changes_before: list[str] = []
    """What changed in the stack just before that run."""
    last_run: str | None = None
    runs: int = 0
    passed: int = 0
    """How many of its runs passed."""
    stack: dict[str, str | None] = {}
    warnings: list[str] = []
    events: list[HostEvent] = []
    ran: list[RunEntry] = []
    """In a fleet, its runs, the oldest first."""


def describe_absences(failures: Iterable[Failure]) -> list[str]:
    """Names what is missing, among these failures. A check is named once, with all devices that lack it."""
    found: dict[str, set[int]] = defaultdict(set)
    for failure in (each for each in failures if each.is_absence):
        if failure.check in (UNREADABLE, PRESENCE):
            found[failure.message] = set()
        elif failure.check == WHOLE_RUN:
            found[f"The run of {failure.since} did not finish."] = set()
        else:
            found[failure.check].update(failure.devices)
    return [f"{what}{on_devices(sorted(devices))}" for what, devices in found.items()]


def _warnings(account: Account) -> Iterator[str]:
    yield from account.runs[-1].warnings
    for run in account.runs:
        if not run.is_dated and run.started:
            yield f"The time {run.started} cannot be right. That run ends no failure, and no run ends one of its own."
            break
    if account.standing and any(not run.is_told for run in account.runs[1:]):
        yield "No serial shows that its runs are of one machine, so a pass ends no failure."
    last_change = next((each.started for each in reversed(account.events) if each.kind == "replaced"), None)
    changed = sum(each.kind == "replaced" and each.started == last_change for each in account.events)
    if changed and changed >= len(account.slots):
        yield f"All its cards are new since {last_change}. If that is another machine with this name, rename one."


def row_of(account: Account, standing: Sequence[Failure]) -> HostStanding:
    """Says where a host stands. `standing` are its failures, for which a fleet may know a better cause."""
    known, standing = (
        [each for each in standing if each.is_suspended],
        [each for each in standing if not each.is_suspended],
    )
    at_fault = {each.device for each in standing if each.cause == "card"}
    tested = {
        id for result, _ in account.latest_results().values() if result.outcome != "skipped" for id in result.devices
    }
    first_bad = min((each.since for each in standing), key=timestamp_of, default=None)
    events, retirement = list(account.events), account.retirement
    if retirement:
        events.append(HostEvent(account.runs[-1].started, "retired", f"It was retired: {retirement.reason}"))
    return HostStanding(
        host=account.name,
        verdict="retired" if retirement else "fail" if standing else "pass",
        cards=[
            CardStanding(id, name, serial, "fail" if id in at_fault else "pass" if id in tested else "untested")
            for id, name, serial, *_ in account.cards
        ],
        failures=[each for each in standing if each.outcome != "not_run"],
        missing=describe_absences(standing),
        no_report=next((each.message for each in standing if each.rule == _ATTEMPT), None),
        known=known,
        first_bad_run=first_bad,
        changes_before=next((account.changes_before(run) for run in account.runs if run.started == first_bad), []),
        last_run=account.runs[-1].started,
        runs=len(account.runs),
        passed=sum(run.passed for run in account.runs),
        stack=account.runs[-1].versions,
        warnings=list(_warnings(account)),
        events=events,
    )


class Standings(msgspec.Struct, kw_only=True):
    """What `history show` says."""

    notice: str | None
    verdict: Literal["pass", "fail"]
    machines: list[HostStanding]
    decisions: list[Decision]


def standings_of(accounts: Sequence[Account], decisions: list[Decision]) -> Standings:
    """Says where each of these hosts stands."""
    machines = [row_of(account, account.failures) for account in accounts]
    return Standings(
        notice=EMULATED_NOTICE if any(account.runs[-1].emulated for account in accounts) else None,
        verdict="fail" if any(each.verdict == "fail" for each in machines) else "pass",
        machines=machines,
        decisions=decisions,
    )


class Ledger:
    """Takes reports one at a time and in any order, and works out where each host stands."""

    def __init__(self, reducer: Reducer | None = None, decisions: Iterable[Decision] = ()) -> None:
        self.reducer, self.decisions = reducer or Reducer(), list(decisions)
        self.runs: list[Run] = []
        self.unreadable: list[Unreadable] = []
        self._seen: set[tuple[str, str, str, bool]] = set()

    def add(self, report: Report) -> list[Run]:
        """Takes a report, and gives a run for each of its hosts."""
        runs = self.reducer.runs_of(report)
        self.add_runs(runs)
        return runs

    def add_runs(self, runs: Sequence[Run]) -> None:
        """Takes the runs of one report. One that is given twice counts once."""
        first = runs[0]
        key = (first.id, first.host, first.started, first.passed)
        if not first.has_own_id or key not in self._seen:
            self._seen.add(key)
            self.runs += runs

    def accounts(self, are_a_series: bool = True) -> list[Account]:
        """Gives the account of each host, in the order of their names. `are_a_series` is as for `by_machine`."""
        # A run whose time cannot be believed comes first. Of two from the same second, one that failed is the later.
        runs = sorted(self.runs, key=lambda run: (run.is_dated, run.time, not run.passed, run.id))
        decisions: dict[str, list[Decision]] = defaultdict(list)
        for decision in self.decisions:
            for run_id in decision.runs:
                decisions[run_id].append(decision)
        cards: dict[str, Holder] = {}
        accounts = [Account(own, decisions, cards) for own in by_machine(runs, are_a_series)]
        account_of, cloned = {id(run): account for account in accounts for run in account.runs}, cloned_keys(runs)
        for run in runs:
            account_of[id(run)].add(run, cloned)
        for file in self.unreadable:
            self._charge(file, accounts, are_a_series)
        return sorted(accounts, key=lambda account: account.name)

    def owners_of(self, file: Unreadable, accounts: Sequence[Account]) -> list[Account]:
        """Gives the hosts that a file's path names."""
        names = {name.lower() for name in file.folders}
        return [account for account in accounts if account.name.lower() in names]

    def is_accepted(self, file: Unreadable) -> bool:
        """Tells whether a person has said that the file need not be read."""
        return any(file.id in each.runs for each in self.decisions)

    def _charge(self, file: Unreadable, accounts: Sequence[Account], are_a_series: bool) -> None:
        """In a series, a file that names no host may be the latest run of any that has not finished one since."""
        for account in self.owners_of(file, accounts) or (accounts if are_a_series and not file.is_attempt else []):
            latest = max((run.time for run in account.runs if run.complete and run.is_dated), default=-math.inf)
            # The note of an attempt is deleted by the next report, so no host's clock has to be believed.
            if (latest < file.time or file.is_attempt) and not self.is_accepted(file):
                account.charge(file.failure)


def notes_on_namesakes(accounts: Sequence[Account]) -> Iterator[str]:
    """Says which names several machines have."""
    for name, count in Counter(account.name for account in accounts).items():
        if count > 1:
            yield (
                f"{counted(count, 'machine')} have the host name {name}, or no serials show that they are one. "
                "Each counts as a host. If they are one, give only its latest report."
            )
