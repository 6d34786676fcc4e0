"""The short summary that ends a run."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ascendbench.results import wording
from ascendbench.results.model import Report, counted
from ascendbench.results.render import summary

_STYLES = {"pass": "green", "fail": "bold red", "not_run": "yellow", "none": "dim"}
_MOST_FAILURES = 20
_MOST_LINES = 6
_DEVICES_PER_TABLE = 8
_COLUMNS_PER_GRID = 5


def _text(text: str, style: str = "") -> Text:
    return Text(wording.printable(text), style=style)


def say(console: Console, text: str = "", style: str = "") -> None:
    """Prints the text as it is. It is never read as markup or wrapped, so that paths and commands can be copied."""
    console.print(_text(text, style), soft_wrap=True)


def print_advice(console: Console, cause: str, next_step: str, repeat: str) -> None:
    """Prints a failure's cause, its next step and the command that repeats it. What is empty is left out."""
    for label, text in {"Cause": cause, "Next": next_step, "Repeat": repeat}.items():
        if text:
            say(console, f"  {label}: {text}")


def _table(*columns: str) -> Table:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False)
    for column in columns:
        table.add_column(_text(column), overflow="fold")
    return table


def print_table(console: Console, columns: Sequence[str], rows: Iterable[Sequence[str]], numbers: bool = False) -> None:
    """Prints a table. With `numbers`, all columns but the first are aligned to the right."""
    table = _table(*columns)
    for column in table.columns[1:] if numbers else []:
        column.justify = "right"
    for row in rows:
        table.add_row(*map(_text, row))
    console.print("", table)


def _print_grid(console: Console, report: Report) -> None:
    suites, rows = summary.grid(report)
    for first in range(0, len(rows), _COLUMNS_PER_GRID):
        names = list(rows)[first : first + _COLUMNS_PER_GRID]
        table = _table("", *names)
        for place, suite in enumerate(suites):
            cells = (rows[name][place] for name in names)
            table.add_row(_text(suite), *(_text(cell.text, _STYLES[cell.state]) for cell in cells))
        console.print("", table)
    for device in report.devices:
        if device.verdict == "fail":
            say(console, f"At fault: {summary.describe_device(device)}", _STYLES["fail"])
        elif device.note or device.conditions:
            state = "Not fully tested" if device.note else "Worth a look"
            say(console, f"{state}: {summary.describe_device(device)}", _STYLES["not_run"])


def _print_headlines(console: Console, report: Report) -> None:
    lines = summary.headlines(report)
    for first in range(0, len(report.devices) if lines else 0, _DEVICES_PER_TABLE):
        ids = [device.id for device in report.devices[first : first + _DEVICES_PER_TABLE]]
        columns = ("emulated figures" if report.emulated else "figures", "", *(f"dev {id}" for id in ids))
        rows = [(line.title, line.unit, *(line.cells.get(id, "-") for id in ids)) for line in lines]
        print_table(console, columns, rows, numbers=True)


def _print_problems(console: Console, report: Report) -> None:
    failures = summary.failures(report)
    for group in failures[:_MOST_FAILURES]:
        say(console, f"\n{group.checks[0].outcome.upper()} {group.subject}", _STYLES["fail"])
        for line in group.message.splitlines()[:_MOST_LINES]:
            say(console, f"  {line}")
        print_advice(console, group.cause, group.next_step, group.repeat)
    if len(failures) > _MOST_FAILURES:
        say(console, f"\n{counted(len(failures) - _MOST_FAILURES, 'more failure')} in the report.")
    for group in summary.not_run(report):
        say(console, f"\nNOT RUN {counted(len(group.checks), 'check')}: {group.message}", "yellow")
        say(console, f"  Next: {group.next_step}")
    for group in summary.warnings(report):
        say(console, f"\nWARNING{group.where}: {group.message}", "yellow")
    suspects = summary.suspects(report)
    if suspects:
        say(console, f"\nUNCONFIRMED: {counted(len(suspects), 'figure')} looked slow.", "yellow")
        for line in suspects[:_MOST_LINES]:
            say(console, f"  {line}")
    for position, group in enumerate(summary.skipped(report)):
        say(console, ("" if position else "\n") + f"Skipped {counted(len(group.checks), 'check')}: {group.message}")


def print_summary(console: Console, report: Report, page: Path | None) -> None:
    """Prints the verdict, what was left out, the grid, the headlines and the problems, and then the path `page`."""
    if report.notice:
        say(console, report.notice, "bold black on yellow")
    say(console, wording.verdict_line(report), _STYLES[report.verdict])
    say(console, summary.counts_line(report))
    say(console, f"Target {report.target}, level {report.level}, host {report.host.name}, {report.duration:.0f} s.")
    for note in [*summary.coverage(report), *report.notes]:
        say(console, note, "yellow")
    if report.devices:
        _print_grid(console, report)
    _print_headlines(console, report)
    _print_problems(console, report)
    if page:
        say(console, f"\nReport: {page}")
