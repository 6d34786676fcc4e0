"""A summary for a CI job's page."""

import re
from collections.abc import Iterable, Sequence

from ascendbench.results import wording
from ascendbench.results.model import Report, counted
from ascendbench.results.render import summary

_MOST_FAILURES = 50


def _text(text: str) -> str:
    """On one line, and with nothing that Markdown, or GitHub on top of it, would act on."""
    plain = " ".join(wording.printable(text).split())
    return re.sub(r"[\\`*_\[\]<>|&~$#!@]|:(?=\S)|(?<=www)\.", lambda match: f"&#{ord(match[0])};", plain)


def _code(text: str) -> str:
    """An indented block, which no text inside it can end."""
    return "\n".join(f"    {line}" for line in wording.printable(text).splitlines())


def _table(columns: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [list(map(_text, columns)), ["---"] * len(columns), *(list(map(_text, row)) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def render_markdown(report: Report) -> str:
    """Gives the verdict, the grid, the first 50 failures and the headline figures."""
    suites, rows = summary.grid(report)
    parts = [f"> **{_text(report.notice)}**"] if report.notice else []
    parts += [f"## {_text(wording.verdict_line(report))}", _text(summary.counts_line(report))]
    parts += [_text(f"Host {report.host.name}, target {report.target}, level {report.level}, {report.started}.")]
    parts += map(_text, [*summary.coverage(report), *report.notes])
    parts += [
        f"**At fault:** {_text(summary.describe_device(each))}" for each in report.devices if each.verdict == "fail"
    ]
    parts.append(_table(["", *suites], ([row, *(cell.text for cell in cells)] for row, cells in rows.items())))
    for group in summary.failures(report)[:_MOST_FAILURES]:
        parts.append(f"**{_text(group.subject)}**: {_text(group.message)}")
        parts.append(f"**Cause:** {_text(group.cause)} **Next:** {_text(group.next_step)}")
        if group.repeat:
            parts += ["**Repeat:**", _code(group.repeat)]
    for group in summary.not_run(report):
        parts.append(f"**{counted(len(group.checks), 'check')} not run**: {_text(group.message)}")
    lines = summary.headlines(report)
    if lines:
        ids = [device.id for device in report.devices]
        columns = ["emulated figures" if report.emulated else "figures", "", *(f"device {id}" for id in ids)]
        parts.append(_table(columns, ([x.title, x.unit, *(x.cells.get(id, "-") for id in ids)] for x in lines)))
    return "\n\n".join(parts) + "\n"
