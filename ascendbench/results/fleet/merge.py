"""Many hosts' reports as one."""

import hashlib
import re
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.fleet.expectations import expectations_of
from ascendbench.results.fleet.figures import STALE_SECONDS, VERSIONS, Figures, Kind, Row
from ascendbench.results.fleet.host_lists import absent_hosts
from ascendbench.results.fleet.host_settings import odd_settings
from ascendbench.results.fleet.outliers import Group, Norms
from ascendbench.results.fleet.port_settings import HostSettings, port_mismatches
from ascendbench.results.fleet.suspects import Suspect, suspects_of, with_slow_slots
from ascendbench.results.fleet.terms import add_record, requirement_of, under_terms, without_shortfalls
from ascendbench.results.model import EMULATED_NOTICE, KnownFailure, Report, Requirement, Verdict, counted
from ascendbench.results.speed.rules import Tolerance
from ascendbench.results.standing.account import Account, Decision
from ascendbench.results.standing.ledger import HostStanding, Ledger, Unreadable, notes_on_namesakes, row_of
from ascendbench.results.standing.reducer import Reducer
from ascendbench.results.standing.runs import DAY, Failure
from ascendbench.results.wording import listed

_MOST_NAMES = 10
_NEVER_REPORTED = "It has never reported."


class Fleet(msgspec.Struct, kw_only=True):
    """What `merge` found. It fails if a host does, and is inconclusive if a host is, or if nothing was compared."""

    notice: str | None
    verdict: Verdict
    hosts: int
    """How many have reported."""
    suspects: list[Suspect]
    """Cards before hosts, and the worst first."""
    missing: list[str]
    """The expected hosts that never reported."""
    stale: list[str] = []
    """The hosts whose latest report is over 30 days older than the fleet's newest, each with its time."""
    notes: list[str] = []
    odd_versions: list[str]
    groups: list[Group]
    standing: list[HostStanding] = []
    """A row for each host that has reported or is expected."""
    required: list[Requirement] = []
    """The config's requirement, or else each that a host was run with."""
    id: str = ""
    """A hash of the requirements, and of each host's verdict, serials and runs. It ties a signed sheet to the files."""

    @property
    def incomplete(self) -> list[HostStanding]:
        """The hosts that have a report, and lack something that is due."""
        absent = set(self.missing)
        return [row for row in self.standing if row.missing and row.verdict == "fail" and row.host not in absent]

    @property
    def remarks(self) -> list[str]:
        """Each host's warnings, and then what has happened to it."""
        warnings = [f"{row.host}: {text}" for row in self.standing for text in row.warnings]
        return warnings + [f"{row.host}: {event.text}" for row in self.standing for event in row.events]


def fleet_headline(fleet: Fleet) -> str:
    """Gives the verdict and the counts in one line."""
    parts = [f"{fleet.verdict.upper()}: {counted(len(fleet.suspects), 'suspect')} among {counted(fleet.hosts, 'host')}"]
    counts = {
        "never reported": len(fleet.missing),
        "stale": len(fleet.stale),
        "incomplete": len(fleet.incomplete),
        "short of what is required": sum(bool(row.shortfalls) for row in fleet.standing),
        "with a known failure": sum(bool(row.known) for row in fleet.standing),
        "with a warning": sum(bool(row.warnings) for row in fleet.standing),
    }
    return "; ".join([*parts, *(f"{count} {words}" for words, count in counts.items() if count)])


def _odd_versions(groups: Sequence[Group]) -> Iterator[str]:
    for soc in dict.fromkeys(group.soc for group in groups):
        for name in VERSIONS:
            hosts: dict[str, list[str]] = defaultdict(list)
            for group in groups:
                if group.soc == soc:
                    hosts[group.stack.get(name) or "none"] += group.hosts
            (usual, _), *odd = Counter({version: len(names) for version, names in hosts.items()}).most_common()
            for version, _ in odd:
                yield f"{name} is {version} on {listed(hosts[version], _MOST_NAMES)}; most {soc} hosts have {usual}."


def _slow(kinds: Sequence[Norms]) -> Iterator[tuple[Account, Failure]]:
    """Rows are held against those with the same stack, and hosts against those with a stack that is no rarer."""
    for norms in kinds:
        yield from norms.slow_rows()
        alike = [each for each in kinds if each.kind[:-1] == norms.kind[:-1]]
        most = max(len(each.rows) for each in alike)
        for usual in (each for each in alike if each is not norms and len(each.rows) == most):
            yield from usual.slow_hosts(norms.rows)


def _charge_slow(kinds: Sequence[Norms]) -> None:
    """A figure that the host's own run has put down to a card, a slot or another process is not charged again."""
    decided: dict[Account, tuple[set[object], set[int]]] = {}
    for account, failure in list(_slow(kinds)):
        if account not in decided:
            own = [each for each in account.failures if each.symptom == "slow"]
            excused = {each.devices[0] for each in own if each.rule in ("slot", "shared")}
            decided[account] = {each.where for each in own if each.cause in ("card", "link")}, excused
        wheres, excused = decided[account]
        if failure.where not in wheres and failure.device not in excused:
            account.charge(failure, account.latest_results().get(failure.where, (None, account.runs[-1]))[1])


def _has_compared(kinds: Sequence[Norms]) -> bool:
    pairs = ((one, other) for one in kinds for other in kinds if one is not other and one.kind[:-1] == other.kind[:-1])
    return any(each.compared for each in kinds) or any(one.shares_figures_with(other.rows) for one, other in pairs)


def _read(reports: Iterable[Report], decisions: Sequence[Decision]) -> Ledger:
    ledger = Ledger(Reducer(detailed=True), decisions)
    for report in reports:
        if ledger.runs and ledger.runs[0].emulated != report.emulated:
            raise InputError(
                f"emulated runs and others cannot be merged; that of {report.host.name} is the first odd one"
            )
        ledger.add(without_shortfalls(report))
    return ledger


def _rows_without_a_run(ledger: Ledger, accounts: Sequence[Account], missing: Sequence[str]) -> Iterator[HostStanding]:
    """A file that cannot be read is taken for the report of the expected host that its path names, or of one more."""
    absent = {name.lower(): name for name in missing}
    for file in ledger.unreadable:
        if not ledger.owners_of(file, accounts) and not ledger.is_accepted(file):
            named = next((absent.pop(name.lower()) for name in file.folders if name.lower() in absent), None)
            own = next((name for name in file.folders if name not in ("report", "journal")), file.id)
            why = file.error if file.is_attempt else None
            yield HostStanding(host=named or own, verdict="fail", missing=[file.failure.message], no_report=why)
    yield from (HostStanding(host=name, verdict="fail", missing=[_NEVER_REPORTED]) for name in absent.values())


def _id_of(standing: Sequence[HostStanding], required: Sequence[Requirement]) -> str:
    rows = [
        [row.host, row.verdict, [each.serial for each in row.cards], [each.id for each in row.ran]] for row in standing
    ]
    return hashlib.sha256(msgspec.json.encode([required, rows])).hexdigest()[:32]


def _in_natural_order(row: HostStanding) -> list[tuple[int, str]]:
    """Puts node2 before node10."""
    return [(len(part) * part.isdecimal(), part) for part in re.split(r"(\d+)", row.host.lower())]


def merge(
    reports: Iterable[Report],
    expected: Sequence[str] = (),
    tolerances: Sequence[Tolerance] = (),
    decisions: Sequence[Decision] = (),
    unreadable: Sequence[Unreadable] = (),
    required: Requirement | None = None,
    known: Sequence[KnownFailure] = (),
) -> Fleet:
    """Says where each host stands after all its reports, and finds the cards, links and hosts that stand out.

    `expected` names the hosts that must have reported. The reports are read one at a time, so pass a generator for
    a large fleet. It may fill `unreadable`. Raises `InputError` if some are emulated and some are not.
    """
    ledger = _read(reports, decisions)
    ledger.unreadable = list(unreadable)
    everyone = ledger.accounts(are_a_series=False)
    accounts = [account for account in everyone if not account.retirement]

    # Age is counted from the newest report, so that the reports of a past day give the same verdict at any time.
    newest = max((account.runs[-1].time for account in accounts if account.runs[-1].is_dated), default=time.time())
    stale = [each for each in accounts if each.runs[-1].is_dated and newest - each.runs[-1].time > STALE_SECONDS]
    missing, notes_on_names = absent_hosts(expected, (account.name for account in everyone))
    overdue = set(absent_hosts(expected, (each.name for each in everyone if each not in stale))[0]) - set(missing)

    usual, figures = expectations_of(accounts), Figures(ledger.reducer.columns)
    doubts = {account: expectations.charge(account) for account, expectations in usual.items()}
    by_kind: dict[Kind, list[Row]] = defaultdict(list)
    for row in (row for account in usual for row in figures.rows_of(account, usual[account].level)):
        by_kind[row.kind].append(row)
    largest_first = sorted(by_kind.values(), key=lambda rows: (-len(rows), str(rows[0].kind)))
    kinds = {rows[0].kind: Norms(rows, figures.columns, tolerances) for rows in largest_first}
    _charge_slow(list(kinds.values()))
    due = {account: requirement_of(account, required) for account in everyone}
    failures = with_slow_slots({account: list(under_terms(account, due[account], known)) for account in accounts})

    standing = [row_of(account, failures.get(account, [])) for account in everyone]
    for account, host in zip(everyone, standing, strict=True):
        host.warnings += [*doubts[account], *usual[account].warnings(account)] if account in usual else []
        if account in stale and len(absent_hosts(list(overdue), [account.name])[0]) < len(overdue):
            host.verdict, host.missing = "fail", [*host.missing, f"A run since {account.runs[-1].started}."]
        if host.verdict == "pass" and doubts.get(account):
            host.verdict = "inconclusive"
        add_record(host, account, due[account])
    standing = sorted([*standing, *_rows_without_a_run(ledger, everyone, missing)], key=_in_natural_order)
    requirements = list({repr(each): each for each in (required, *due.values()) if each}.values())

    ports = [
        HostSettings(each.name, [port for run in each.runs for port in run.ports])
        for each in accounts
        if each not in stale
    ]
    notes = [*port_mismatches(ports), *notes_on_namesakes(accounts), *notes_on_names]
    notes += odd_settings([each for each in accounts if each not in stale])
    if time.time() - newest > STALE_SECONDS:
        notes.insert(0, f"Every report is stale by now: the newest is {(time.time() - newest) // DAY:.0f} days old.")
    verdicts = {host.verdict for host in standing}
    if not _has_compared(list(kinds.values())):
        verdicts.add("inconclusive")
        notes.insert(0, "Nothing could be compared: no two cards or hosts of one kind have a figure in common.")
    groups = [
        each.group(kinds.get(kind._replace(is_of_links=True))) for kind, each in kinds.items() if not kind.is_of_links
    ]
    return Fleet(
        notice=EMULATED_NOTICE if any(run.emulated for run in ledger.runs) else None,
        verdict="fail" if "fail" in verdicts else "inconclusive" if "inconclusive" in verdicts else "pass",
        hosts=len(accounts),
        suspects=suspects_of({host: [each for each in own if not each.is_suspended] for host, own in failures.items()}),
        missing=[
            host.host for host in standing if host.missing == [_NEVER_REPORTED] or (host.no_report and not host.runs)
        ],
        stale=[f"{account.name} ({account.runs[-1].started})" for account in stale],
        notes=notes,
        odd_versions=list(_odd_versions(groups)),
        groups=groups,
        standing=standing,
        required=requirements,
        id=_id_of(standing, requirements),
    )
