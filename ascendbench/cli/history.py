"""Show a history folder, accept a step in it, or pin its baseline."""

import argparse
import sys
from pathlib import Path

from ascendbench.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
    help = "accept: judge from the latest run on; pin: measure drift from the latest runs that passed"
    parser.add_argument("action", choices=("show", "accept", "pin"), help=help)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--reason", metavar="TEXT", help="why; needed for accept and pin")
    parser.add_argument("--check", default="*", metavar="PATTERN", help="only these checks (default: all)")
    parser.add_argument("--host", default="*", metavar="PATTERN", help="only these hosts (default: all)")


def execute(options: argparse.Namespace, _: list[str]) -> int:
    """Lists the folder's machines and decisions, or adds a decision about each machine's latest run."""
    from ascendbench.results.model import counted
    from ascendbench.results.speed.rules import matches
    from ascendbench.results.store.history import History, latest_runs
    from ascendbench.results.wording import printable

    history = History(options.folder)
    machines = [runs for runs in history.runs_by_machine() if matches(options.host, runs[-1].host)]
    decisions = history.decisions()
    for problem in history.problems:
        print(printable(f"Passed over, since {problem}"), file=sys.stderr)
    if not machines:
        of_host = "" if options.host == "*" else f" of {options.host}"
        raise InputError(f"{options.folder} holds no complete run{of_host}")
    if options.action == "show":
        for runs in machines:
            passed = sum(run.passed for run in runs)
            print(printable(f"{runs[-1].host}: {counted(len(runs), 'run')}, {passed} passed, last {runs[-1].started}"))
        for each in decisions:
            print(printable(f"{each.made} {each.kind} {each.check}: {each.reason}"))
        return 0
    if not (options.reason or "").strip():
        raise InputError(f"{options.action} needs a --reason")
    eligible = ([run for run in runs if run.passed or options.action == "accept"] for runs in machines)
    latest = [run for runs in eligible for run in latest_runs(runs)]
    if not any(matches(options.check, id) for run in latest for id in run.checks):
        raise InputError(f"no run to {options.action} has figures of a check that matches {options.check!r}")
    history.decide(options.action, latest, printable(options.reason), options.check)
    for run in latest:
        print(printable(f"{options.action.capitalize()}: the run of {run.host} at {run.started}"))
    return 0
