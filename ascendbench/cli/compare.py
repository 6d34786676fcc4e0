"""Gate an upgrade: compare the runs after it with the runs before."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.cli.outputs import add_output_options, deliver, tolerances

if TYPE_CHECKING:
    from rich.console import Console

    from ascendbench.results import Comparison, Report
    from ascendbench.results.speed.comparison import Change

_MOST_LINES = {"FAIL": 40, "SLOWER": 10, "INCONCLUSIVE": 5, "PASS": 5}


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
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


def _label(change: "Change") -> str | None:
    """None for a figure that has not changed, which only the page lists."""
    if change.verdict == "pass" and change.kind == "speed":
        return None
    return "SLOWER" if change.verdict == "inconclusive" and change.slower else change.verdict.upper()


def _show(console: "Console", comparison: "Comparison") -> None:
    from ascendbench.results.model import counted, name_devices
    from ascendbench.results.render.terminal import print_advice, say
    from ascendbench.results.speed.comparison import comparison_headline

    say(console, f"{comparison_headline(comparison)}.", "bold")
    say(console, f"{counted(len(comparison.candidate), 'run')} against {len(comparison.baseline)}.")
    say(console, f"Stack: {', '.join(comparison.stack) or 'unchanged'}.")
    for selection in comparison.filters:
        say(console, f"Filtered run: {selection}", "yellow")
    for label, most in _MOST_LINES.items():
        changes = [each for each in comparison.changes if _label(each) == label]
        for change in changes[:most]:
            where = f" on {name_devices(change.devices)}" if change.devices else ""
            say(console, f"\n{label} {change.check}{where}\n  {change.message}")
            print_advice(console, change.cause_in_words, change.next_step, change.repeat)
        if changes[most:]:
            say(console, f"\nAnd {len(changes) - most} more; --out writes a page of them all.")
    if comparison.verdict == "inconclusive":
        say(console, "\nMore runs on each side show smaller changes. [[tolerance]] in --config asks for less.")


def _good_runs(baseline: list["Report"]) -> list["Report"]:
    """Leaves out failed runs where one that passed stands in for them, which a filtered run cannot for a whole one."""
    passed = {report.selection for report in baseline if report.verdict == "pass"}
    return [report for report in baseline if report.verdict == "pass" or not passed & {None, report.selection}]


def execute(options: argparse.Namespace, _: list[str]) -> int:
    """Compares the two sides. The exit status is 0 for pass, 1 for fail and 3 for inconclusive."""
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
    before = _good_runs(before)
    return deliver(options, "comparison", compare(before, after, tolerances(options)), _show)
