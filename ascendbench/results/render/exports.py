"""The formats that a report is written in."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from ascendbench.results.model import EMULATED_NOTICE, Report
from ascendbench.results.render.html import render_html
from ascendbench.results.render.junit import render_junit
from ascendbench.results.render.markdown import render_markdown
from ascendbench.results.render.prometheus import render_prometheus
from ascendbench.results.render.pytest_benchmark import render_benchmarks
from ascendbench.results.render.tabular import render_bencher, render_csv, render_github
from ascendbench.results.store.files import REPORT, render_json, write_atomically


class Export(NamedTuple):
    """A format: the name of its file, and the function that gives its text."""

    file: str
    render: Callable[[Report], str]


def _prometheus(report: Report) -> str:
    return (f"# {EMULATED_NOTICE}\n" if report.emulated else "") + render_prometheus(report)


EXPORTS = {
    "json": Export(REPORT, render_json),
    "junit": Export("junit.xml", render_junit),
    "benchmarks": Export("benchmarks.json", render_benchmarks),
    "html": Export("report.html", render_html),
    "markdown": Export("report.md", render_markdown),
    "csv": Export("report.csv", render_csv),
    "github-bigger": Export("github-bigger.json", lambda report: render_github(report, "higher")),
    "github-smaller": Export("github-smaller.json", lambda report: render_github(report, "lower")),
    "bencher": Export("bencher.json", render_bencher),
    "prometheus": Export("ascendbench.prom", _prometheus),
}
OF_EVERY_RUN = [EXPORTS[name] for name in ("json", "junit", "benchmarks", "html")]
"""The files that every run writes. `ascendbench report` gives the other formats."""


def write_export(report: Report, export: Export, folder: Path) -> None:
    """Writes the report in one format, into the folder."""
    write_atomically(folder / export.file, export.render(report))


def write_all(report: Report, folder: Path) -> None:
    """Writes the files that every run leaves, into the folder."""
    for export in OF_EVERY_RUN:
        write_export(report, export, folder)
