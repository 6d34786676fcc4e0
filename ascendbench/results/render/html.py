"""The pages. Each is one file that makes no request, and whose only script is the filter."""

import base64
import hashlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from ascendbench.results import wording
from ascendbench.results.model import Metric, Report, counted, name_devices
from ascendbench.results.render import cast_matrix, charts, summary


class _HeatMap(NamedTuple):
    title: str
    ends: list[int]
    cells: dict[tuple[int, int], tuple[Metric, float]]
    """Each with how far it falls short of the best, from 0 to 1."""


def _heat_maps(report: Report) -> Iterator[_HeatMap]:
    found: dict[str, dict[tuple[int, int], Metric]] = defaultdict(dict)
    for check in report.checks:
        for metric in (metric for metric in check.metrics if len(metric.link) == 2):
            name = metric.name.replace(f"[{metric.link[0]} and {metric.link[1]}]", "")
            ends = metric.link if report.ranks else [check.devices[end % len(check.devices)] for end in metric.link]
            cells = found[f"{check.id}: {name}, {metric.unit}"]
            cells[ends[0], ends[1]] = metric
            if name != metric.name:  # taken both ways at once
                cells[ends[1], ends[0]] = metric
    for title, cells in found.items():
        top, bottom = (pick(metric.value for metric in cells.values()) for pick in (max, min))

        def shortfall(metric: Metric, top: float = top, bottom: float = bottom) -> float:
            ratio = metric.value / (top or 1) if metric.better == "higher" else bottom / (metric.value or 1)
            return min(1.0, max(0.0, 1 - ratio))

        everyone = sorted({end for pair in cells for end in pair})[:64]
        yield _HeatMap(title, everyone, {pair: (metric, shortfall(metric)) for pair, metric in cells.items()})


def render_page(name: str, document: object) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.filters.update(figure=wording.figure, counted=counted, name_devices=name_devices)
    environment.filters.update(percent=wording.percent, how_much=wording.how_much)
    environment.globals.update(summary=summary, wording=wording, casts=cast_matrix, charts=charts, heat_maps=_heat_maps)
    script = Path(__file__).with_name("templates").joinpath("filter.js").read_text(encoding="ascii")
    seal = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template(f"{name}.html")
    return template.render({name: document, "document": document, "script": Markup(script), "seal": seal})


def render_html(report: Report) -> str:
    return render_page("report", report)
