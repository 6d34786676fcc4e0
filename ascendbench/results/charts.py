"""Sweeps, as inline SVG."""

from collections import defaultdict
from typing import NamedTuple

import pygal
from markupsafe import Markup

from ascendbench.results.digest import figure, printable
from ascendbench.results.model import Report
from ascendbench.results.sizes import format_size

# Okabe and Ito's colours, which stay apart for colour-blind readers. Dashes tell lines apart without colour.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_DASHES = ("1, 0", "8, 4", "2, 3", "10, 3, 2, 3")
_STYLE = pygal.style.Style(
    background="transparent",
    plot_background="transparent",
    foreground="#333",
    foreground_strong="#333",
    foreground_subtle="#bbb",
    guide_stroke_color="#ddd",
    major_guide_stroke_color="#ddd",
    opacity="1",
    stroke_opacity="1",
    font_family="system-ui, sans-serif",
    label_font_size=14,
    major_label_font_size=14,
    legend_font_size=14,
    title_font_size=14,
    colors=_COLOURS,
)


class _Line(NamedTuple):
    name: str
    colour: str
    dashes: str


class Chart(NamedTuple):
    title: str
    svg: Markup
    legend: list[_Line]


class _Sweep(NamedTuple):
    title: str
    unit: str


def _draw(sweep: _Sweep, lines: dict[str, dict[int, float]], labels: dict[int, str]) -> Chart:
    sizes = sorted(labels)
    chart = pygal.Line(
        width=480,
        height=280,
        style=_STYLE,
        js=[],
        range=(0, 1.08 * max(max(points.values()) for points in lines.values())),
        show_legend=False,  # pygal's own does not wrap
        max_scale=6,
        min_scale=3,
        x_label_rotation=30 if sum(map(len, labels.values())) > 36 else 0,
        truncate_label=20,
        dots_size=3,
        value_formatter=lambda value: f"{value:,.6g}",
        margin=8,
        margin_right=56,
    )
    chart.x_labels = [printable(labels[size]) for size in sizes]
    legend = []
    for position, (name, points) in enumerate(lines.items()):
        dashes = _DASHES[(position + position // len(_COLOURS)) % len(_DASHES)]
        values = [{"value": points.get(size), "label": figure(points.get(size, 0))} for size in sizes]
        chart.add(name, values, stroke_style={"width": 2.5, "dasharray": dashes})
        legend.append(_Line(name, _COLOURS[position % len(_COLOURS)], dashes))
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("script", "title"):
                parent.remove(child)
    return Chart(f"{sweep.title}, {sweep.unit}", Markup(pygal.etree.etree.tostring(root, encoding="unicode")), legend)


def sweep_charts(report: Report) -> list[Chart]:
    """One for each metric that was taken on single devices at several sizes, with a line for each device."""
    lines: dict[_Sweep, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    labels: dict[_Sweep, dict[int, str]] = defaultdict(dict)
    for check in report.checks:
        others = ", ".join(value for name, value in check.params.items() if name != "size")
        for metric in check.metrics:
            if metric.size is None or len(check.devices) != 1:
                continue
            name, _, variant = metric.name.removesuffix("]").partition("[")
            sweep = _Sweep(f"{check.id.partition('[')[0]}{f' ({others})' if others else ''}: {name}", metric.unit)
            lines[sweep][f"device {check.devices[0]}"][metric.size] = metric.value
            labels[sweep][metric.size] = variant or format_size(metric.size)
    return [_draw(sweep, lines[sweep], labels[sweep]) for sweep in lines if len(labels[sweep]) > 1]
