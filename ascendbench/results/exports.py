"""The formats that a report is written in."""

import os
import uuid
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from ascendbench.results.benchmarks import render_benchmarks
from ascendbench.results.files import REPORT
from ascendbench.results.html import render_html
from ascendbench.results.junit import render_junit
from ascendbench.results.markdown import render_markdown
from ascendbench.results.model import Report
from ascendbench.results.tabular import render_bencher, render_csv, render_github


class Export(NamedTuple):
    file: str
    render: Callable[[Report], str]


def render_json(document: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(document), indent=1).decode() + "\n"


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
}
OF_EVERY_RUN = [EXPORTS[name] for name in ("json", "junit", "benchmarks", "html")]


def write_whole(path: Path, text: str) -> None:
    """Or not at all."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_export(report: Report, export: Export, folder: Path) -> None:
    write_whole(folder / export.file, export.render(report))


def write_all(report: Report, folder: Path) -> None:
    for export in OF_EVERY_RUN:
        write_export(report, export, folder)
