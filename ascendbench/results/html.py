"""report.html: one file, with no script and no request."""

from collections import defaultdict
from typing import NamedTuple

import jinja2

from ascendbench.results import casts, digest
from ascendbench.results.charts import sweep_charts
from ascendbench.results.model import Report, counted, name_devices


class _Matrix(NamedTuple):
    title: str
    cells: dict[tuple[int, ...], str]


def _pair_matrices(report: Report) -> list[_Matrix]:
    """Source by destination, for each figure that was taken on pairs of devices."""
    found: dict[str, dict[tuple[int, ...], str]] = defaultdict(dict)
    for check in report.checks:
        for metric in check.metrics if len(check.devices) == 2 else []:
            found[f"{check.id}: {metric.name}, {metric.unit}"][tuple(check.devices)] = digest.figure(metric.value)
    return [_Matrix(*item) for item in found.items() if len(item[1]) > 1]  # not a check of all devices


def render_html(report: Report) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: digest.printable(value) if type(value) is str else value,
    )
    environment.filters.update(figure=digest.figure, counted=counted, name_devices=name_devices)
    template = environment.get_template("report.html")
    return template.render(
        report=report, digest=digest, casts=casts, charts=sweep_charts(report), matrices=_pair_matrices(report)
    )
