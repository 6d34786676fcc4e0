"""The formats that a report is written in."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from ascendbench.results.benchmarks import render_benchmarks
from ascendbench.results.files import REPORT
from ascendbench.results.html import render_html
from ascendbench.results.junit import render_junit
from ascendbench.results.model import Report


class Export(NamedTuple):
    file: str
    render: Callable[[Report], str]


def render_json(report: Report) -> str:
    return msgspec.json.format(msgspec.json.encode(report), indent=1).decode() + "\n"


EXPORTS = {
    "json": Export(REPORT, render_json),
    "junit": Export("junit.xml", render_junit),
    "benchmarks": Export("benchmarks.json", render_benchmarks),
    "html": Export("report.html", render_html),
}


def write_export(report: Report, export: Export, folder: Path) -> None:
    """Whole or not at all."""
    partial = folder / f".{export.file}.{os.getpid()}"
    try:
        partial.write_text(export.render(report), encoding="utf-8")
        partial.replace(folder / export.file)
    finally:
        partial.unlink(missing_ok=True)


def write_all(report: Report, folder: Path) -> None:
    for export in EXPORTS.values():
        write_export(report, export, folder)
