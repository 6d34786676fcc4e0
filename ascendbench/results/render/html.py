"""The pages. Each is one file that makes no request, and whose only script is the filter."""

import base64
import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from ascendbench.results import wording
from ascendbench.results.model import Metric, Report, counted, name_devices
from ascendbench.results.render import cast_matrix, charts, summary
from ascendbench.results.speed.comparison import comparison_headline
from ascendbench.results.speed.fleet import fleet_headline
from ascendbench.results.speed.links import ends_of
from ascendbench.results.speed.noise import badness
from ascendbench.results.speed.peers import name_on_any_link
from ascendbench.results.store.migration import with_new_fields

_MOST_ENDS = 64


class _HeatMap(NamedTuple):
    title: str
    ends: list[int]
    cells: dict[tuple[int, int], tuple[Metric, float]]
    """Each with how far it falls short of the best, from 0 to 1."""


def _heat_maps(report: Report) -> Iterator[_HeatMap]:
    found: dict[str, dict[tuple[int, int], Metric]] = defaultdict(dict)
    for check in report.checks:
        for metric in (metric for metric in check.metrics if len(metric.link) == 2):
            name, ends = name_on_any_link(metric), ends_of(check, metric, report)
            cells = found[f"{check.id}: {name}, {metric.unit}"]
            cells[ends[0], ends[1]] = metric
            if name != metric.name:  # taken both ways at once
                cells[ends[1], ends[0]] = metric
    for title, cells in found.items():
        bad = {pair: badness(metric.better, metric.value) for pair, metric in cells.items()}
        best = min(bad.values())
        everyone = sorted({end for pair in cells for end in pair})[:_MOST_ENDS]
        yield _HeatMap(title, everyone, {pair: (cells[pair], 1 - math.exp(best - bad[pair])) for pair in cells})


def render_page(name: str, document: object) -> str:
    """Gives the page of a document. `name` is "report", "comparison" or "fleet"."""
    if isinstance(document, Report):
        document = with_new_fields(document)
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.filters.update(figure=wording.figure, counted=counted, name_devices=name_devices)
    environment.filters.update(percent=wording.percent, how_much=lambda x: wording.speed_change(1 / (1 + x)))
    environment.globals.update(summary=summary, wording=wording, casts=cast_matrix, charts=charts, heat_maps=_heat_maps)
    environment.globals.update(comparison_headline=comparison_headline, fleet_headline=fleet_headline)
    script = Path(__file__).with_name("templates").joinpath("filter.js").read_text(encoding="ascii")
    # The page's security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    template = environment.get_template(f"{name}.html")
    return template.render({name: document, "document": document, "script": Markup(script), "script_hash": script_hash})


def render_html(report: Report) -> str:
    """Gives the page of a run."""
    return render_page("report", report)
