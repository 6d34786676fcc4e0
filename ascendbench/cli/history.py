"""Show where the hosts of a history stand, accept a failure or a step, or pin the baseline."""

import argparse
import hashlib
import shlex
import sys
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.cli.arguments import add_language_option
from ascendbench.errors import InputError
from ascendbench.language import keeping, translated

if TYPE_CHECKING:
    from ascendbench.results.model import Report
    from ascendbench.results.render.history_page import Details, HistoryPage
    from ascendbench.results.standing.account import Account
    from ascendbench.results.standing.ledger import Ledger, Standings
    from ascendbench.results.standing.runs import Failure

_MOST_EVENTS = 5
_MOST_PAGES_OF_RUNS = 16


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
    help = "accept: end what fails, and judge from the latest run on; pin: measure drift from the latest good runs"
    parser.add_argument("action", choices=("show", "accept", "pin"), help=help)
    parser.add_argument("folder", type=Path, metavar="DIR", help="a history, or a fleet's folder of reports")
    parser.add_argument("--reason", metavar="TEXT", help="why; needed for accept and pin")
    parser.add_argument("--check", default="*", metavar="PATTERN", help="only these checks (default: all)")
    parser.add_argument("--host", default="*", metavar="PATTERN", help="only these hosts (default: all)")
    help = "with accept: also this card's own fault, or that it is gone; may be repeated"
    parser.add_argument("--device", type=int, action="append", default=[], metavar="ID", help=help)
    parser.add_argument("--retire", action="store_true", help="with accept and --host: the host is no longer in use")
    parser.add_argument("--json", action="store_true", help="with show: print one JSON document")
    help = "with show: write a page of trends, history.html, there"
    parser.add_argument("--out", type=Path, metavar="DIR", help=help)
    add_language_option(parser)


def _require_fitting_options(options: argparse.Namespace) -> None:
    for name, action in {"out": "show", "json": "show", "device": "accept", "retire": "accept"}.items():
        if getattr(options, name) and options.action != action:
            raise InputError(f"--{name} goes with {action} and not with {options.action}")
    if options.action != "show" and not (options.reason or "").strip():
        raise InputError(f"{options.action} needs a --reason")
    if options.retire and options.host == "*":
        raise InputError("--retire needs a --host")


def _say(text: str, path: Path | None = None) -> None:
    """`path` takes the place of `{}`, and no word of it is translated."""
    from ascendbench.results.privacy.scrubber import scrubbed
    from ascendbench.results.wording import printable

    line = translated(scrubbed(text))
    print(printable(line.format(scrubbed(str(path))) if path else line))


def _write_page(path: Path, name: str, document: "HistoryPage | Report") -> None:
    from ascendbench.results.render.html import PAGE_SIGN, render_page
    from ascendbench.writing import require_replaceable, write_atomically

    require_replaceable(path, PAGE_SIGN)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically({path: render_page(name, document)})
    except OSError as error:
        raise InputError(f"cannot write to {path.parent}: {error.strerror}") from error


def _write_pages_of_runs(
    folder: Path, accounts: Sequence["Account"], files: dict[str, Path], details: dict[str, "Details"]
) -> None:
    """A history keeps only JSON. So the runs that a reader will want get a page, and the others link to their file."""
    from ascendbench.results.privacy.scrubber import scrubbed
    from ascendbench.results.render.html import PAGE_SIGN
    from ascendbench.results.store.files import load_report
    from ascendbench.writing import require_replaceable

    require_replaceable(folder / "history.html", PAGE_SIGN)  # A command that is refused writes nothing.
    first_bad = {each.failure.since for account in accounts for each in account.standing}
    runs = [run for account in accounts for run in account.runs if not details[run.id].address.endswith(".html")]
    runs.sort(key=lambda run: (run.started not in first_bad, -run.time))
    for run in runs[:_MOST_PAGES_OF_RUNS]:
        address = f"runs/{hashlib.sha256(run.id.encode()).hexdigest()[:16]}.html"
        _write_page(folder / address, "report", scrubbed(load_report(files[run.id])))
        details[run.id] = details[run.id]._replace(address=address)


def _print_standings(standings: "Standings", folder: Path) -> None:
    from ascendbench.results.model import counted
    from ascendbench.results.render.hosts import HOW_TO_END, describe_known, describe_standing

    if standings.notice:
        _say(standings.notice)
    for host in standings.machines:
        runs = counted(host.runs, "run")
        _say(f"{host.host}: {host.verdict.upper()}. {runs}, {host.passed} passed, last {host.last_run}")
        if host.first_bad_run and host.verdict == "fail":
            changes = ", ".join(host.changes_before) or "no change of the stack"
            _say(f"  First bad run: {host.first_bad_run}, with {changes}.")
        events = [f"{each.started}: {each.text}" for each in host.events[-_MOST_EVENTS:]]
        for line in (*describe_standing(host), *describe_known(host.known), *host.warnings, *events):
            _say(f"  {line}")
    for each in standings.decisions:
        _say(f"{each.made} {each.kind} {each.check}: {each.reason}")
    if standings.verdict == "fail":
        _say(HOW_TO_END.format(folder=shlex.quote(str(folder))))


def _show(
    options: argparse.Namespace, ledger: "Ledger", accounts: Sequence["Account"], details: dict[str, "Details"]
) -> int:
    from ascendbench.results.privacy.scrubber import scrubbed
    from ascendbench.results.render.history_page import history_page
    from ascendbench.results.standing.ledger import standings_of
    from ascendbench.results.store.files import render_json

    standings = standings_of(accounts, ledger.decisions)
    if options.out:
        _write_page(options.out / "history.html", "history", history_page(ledger, accounts, details))
    if options.json:
        sys.stdout.buffer.write(render_json(scrubbed(standings)).encode())
    else:
        with keeping([*(each.reason for each in ledger.decisions), *(each.name for each in accounts)]):
            _print_standings(standings, options.folder)
        if options.out:
            _say("Page: {}", options.out / "history.html")
    return int(standings.verdict == "fail")


def _found_by_the_fleet(folder: Path) -> list[tuple[str, "Failure"]]:
    """Gives the failures of each host, with those that show only beside the other hosts."""
    from ascendbench.cli.fleet import fleet_of
    from ascendbench.harness.config.tables import Tables

    try:
        standing = fleet_of([folder], [], Tables(), None).standing
    except InputError:  # Its runs are no fleet: some are emulated and some are not.
        return []
    return [(host.host, failure) for host in standing for failure in host.failures]


def _decide(options: argparse.Namespace, ledger: "Ledger", accounts: Sequence["Account"]) -> None:
    from ascendbench.results.render.hosts import describe_failures
    from ascendbench.results.standing.account import Decision
    from ascendbench.results.standing.decisions import effect_of
    from ascendbench.results.standing.ledger import describe_absences
    from ascendbench.results.store.history import History
    from ascendbench.results.wording import listed, printable

    decision = Decision(
        kind=options.action,
        runs=[],
        check=options.check,
        devices=options.device,
        retires=options.retire,
        reason=printable(options.reason),
        made=datetime.now().astimezone().isoformat(timespec="seconds"),
    )
    effect = effect_of(decision, ledger, accounts, options.host)
    decision.runs = [*(run.id for run in effect.runs), *(file.id for file in effect.files)]
    if not decision.runs:
        of_host = "" if options.host == "*" else f" of {options.host}"
        raise InputError(f"there is no run{of_host} to {options.action}, with a check that matches {options.check!r}")
    is_a_fleet = len({run.host for run in ledger.runs}) > 1
    before = _found_by_the_fleet(options.folder) if is_a_fleet else []
    History(options.folder).decide(decision)
    after = _found_by_the_fleet(options.folder) if before else []
    for run in effect.runs:
        _say(f"{'Retire' if options.retire else options.action.capitalize()}: the run of {run.host} at {run.started}")
    for file in effect.files:
        _say(f"Accepted: {file.failure.message}")
    for host, own in effect.ended:
        of_the_fleet = [each for name, each in before if name == host and (name, each) not in after]
        failures = list({each.where: each for each in [*of_the_fleet, *own]}.values()) if of_the_fleet else own
        for line in describe_failures([each for each in failures if not each.is_absence]):
            _say(f"Accepted on {host}: {line}")
        if absent := [each.removesuffix(".") for each in describe_absences(failures)]:
            _say(f"No longer expected of {host}: {listed(absent, 8, '; ')}.")
    for host, device in effect.unnamed:
        _say(
            f"Not accepted: the fault of device {device} on {host}. To accept it, add --host {host} --device {device}."
        )


def execute(options: argparse.Namespace, _: list[str]) -> int:
    """Says where each host stands, or adds a decision. `show` has the exit status 1 if a host stands failed."""
    from ascendbench.results.patterns import matches
    from ascendbench.results.render.history_page import details_of
    from ascendbench.results.standing.runs import Run
    from ascendbench.results.store.files import address_of
    from ascendbench.results.store.history import History
    from ascendbench.results.wording import printable

    _require_fitting_options(options)
    history, details, files = History(options.folder), {}, {}

    def keep_details(run: Run, report: "Report", file: Path) -> None:
        details[run.id], files[run.id] = details_of(report)._replace(address=address_of(file, options.out)), file

    ledger = history.read(keep_details if options.out else None)
    accounts = [account for account in ledger.accounts() if matches(options.host, account.name)]
    for problem in history.problems:
        print(printable(f"Passed over, since {problem}"), file=sys.stderr)
    if options.action != "show":
        _decide(options, ledger, accounts)
        return 0
    if not accounts:
        raise InputError(f"{options.folder} holds no run{'' if options.host == '*' else f' of {options.host}'}")
    if options.out:
        _write_pages_of_runs(options.out, accounts, files, details)
    return _show(options, ledger, accounts, details)
