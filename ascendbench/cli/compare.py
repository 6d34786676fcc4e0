"""Gate an upgrade: compare the runs after it with the runs before."""

import argparse
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.cli.outputs import add_output_options, deliver, tolerances

if TYPE_CHECKING:
    from rich.console import Console

    from ascendbench.results import Comparison, Report

_MOST_LINES = {"fail": 40, "inconclusive": 5, "pass": 5}


def configure(parser: argparse.ArgumentParser) -> None:
    for side in ("baseline", "candidate"):
        help = "reports or pytest-benchmark's files, or folders of them"
        parser.add_argument(
            f"--{side}", nargs="+", action="extend", type=Path, required=True, metavar="PATH", help=help
        )
    add_output_options(parser, "comparison")


def _load(file: Path) -> "Report":
    from ascendbench.results.render.pytest_benchmark import read_benchmarks
    from ascendbench.results.store.files import load_report, read_as_utf8

    return read_benchmarks(read_as_utf8(file)) or load_report(file)


def _show(console: "Console", comparison: "Comparison") -> None:
    from ascendbench.results.model import counted, name_devices
    from ascendbench.results.render.terminal import say

    counts = Counter(change.verdict for change in comparison.changes)
    say(
        console, f"{comparison.verdict.upper()}: {counts['fail']} worse, {counts['inconclusive']} inconclusive.", "bold"
    )
    say(console, f"{counted(len(comparison.candidate), 'run')} against {len(comparison.baseline)}.")
    say(console, f"Stack: {', '.join(comparison.stack) or 'unchanged'}.")
    for verdict, most in _MOST_LINES.items():
        changes = [each for each in comparison.changes if each.verdict == verdict]
        changes = [each for each in changes if verdict != "pass" or each.kind != "speed"]
        for change in changes[:most]:
            where = f" on {name_devices(change.devices)}" if change.devices else ""
            say(console, f"\n{verdict.upper()} {change.check}{where}\n  {change.message}")
        if changes[most:]:
            say(console, f"\nAnd {len(changes) - most} more; --out writes a page of them all.")
    if comparison.verdict == "inconclusive":
        say(console, "\nMore runs on each side show smaller changes. [[tolerance]] in --config asks for less.")


def execute(options: argparse.Namespace, _: list[str]) -> int:
    from ascendbench.results.model import moment
    from ascendbench.results.speed.comparison import compare
    from ascendbench.results.store.files import find_reports

    candidates = find_reports(*options.candidate)
    own = {file.resolve() for file in candidates}  # a history folder may hold them too
    baselines = find_reports(*options.baseline)
    baselines = [file for file in baselines if file.resolve() not in own] or baselines
    before, after = (
        sorted(map(_load, files), key=lambda report: moment(report.started)) for files in (baselines, candidates)
    )
    before = [report for report in before if report.verdict == "pass"] or before
    return deliver(options, "comparison", compare(before, after, tolerances(options)), _show)
