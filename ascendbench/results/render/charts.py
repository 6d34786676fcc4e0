"""Charts, as inline SVG."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup

from ascendbench.results.model import Check, Metric, Points, Report, name_devices
from ascendbench.results.sizes import format_size
from ascendbench.results.wording import figure, printable

# Okabe and Ito's colours, which stay apart for colour-blind readers. Dashes tell lines apart without colour.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000", "#999999")
_MOST_CHARTS = 12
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
    """A drawn chart. The page draws its legend."""

    title: str
    svg: Markup
    legend: list[_Line]


def _new(kind: type[pygal.Line], top: float, bottom: float = 0, **options: Any) -> Any:
    return kind(
        width=480,
        height=280,
        style=_STYLE,
        js=[],
        range=(bottom, top if top > bottom else bottom + 1),
        show_legend=False,  # pygal's own does not wrap
        max_scale=6,
        min_scale=3,
        truncate_label=20,
        dots_size=3,
        value_formatter=lambda value: f"{value:,.6g}",
        margin=8,
        margin_right=56,
        **options,
    )


def _finish(title: str, chart: Any, lines: Mapping[str, Sequence[Any]]) -> Chart:
    legend = []
    for position, (name, values) in enumerate(lines.items()):
        dashes = _DASHES[(position + position // len(_COLOURS)) % len(_DASHES)]
        chart.add(printable(name), values, stroke_style={"width": 2.5, "dasharray": dashes})
        legend.append(_Line(name, _COLOURS[position % len(_COLOURS)], dashes))
    root = chart.render_tree()
    for parent in list(root.iter()):
        for child in list(parent):
            if child.tag in ("script", "title", "desc"):
                parent.remove(child)
    svg = Markup(pygal.etree.etree.tostring(root, encoding="unicode"))
    return Chart(title, svg, legend if isinstance(chart, pygal.Line) else [])


def _owner(check: Check) -> str:
    return name_devices(check.devices) if len(check.devices) == 1 else "all ranks"


def sweep_charts(report: Report) -> Iterator[Chart]:
    """Draws each metric that was taken at several sizes, with a line for each device."""
    sweeps: dict[str, dict[str, dict[int, float]]] = defaultdict(lambda: defaultdict(dict))
    labels: dict[str, dict[int, str]] = defaultdict(dict)
    for check in report.checks:
        others = ", ".join(value for name, value in check.params.items() if name != "size")
        subject = f"{check.base_id} ({others})" if others else check.base_id
        # A collective's other figures follow from the same times as its bus bandwidth, and would repeat its chart.
        bus_bandwidths = [metric for metric in check.metrics if metric.base_name == "busbw"]
        for metric in bus_bandwidths or check.metrics:
            if metric.size is not None and not metric.link:
                title = f"{subject}: {metric.base_name}, {metric.unit}"
                sweeps[title][_owner(check)][metric.size] = metric.value
                labels[title][metric.size] = printable(metric.variant or format_size(metric.size))
    for title, lines in sweeps.items():
        sizes = sorted(labels[title])
        if len(sizes) > 1:
            top = max(max(points.values()) for points in lines.values())
            names = [labels[title][size] for size in sizes]
            chart = _new(pygal.Line, 1.08 * top, x_labels=names, x_label_rotation=30 * (len("".join(names)) > 36))
            yield _finish(title, chart, {name: list(map(points.get, sizes)) for name, points in lines.items()})


def latency_charts(report: Report) -> Iterator[Chart]:
    """Draws a box for each device's samples, of the headline times and of the times that failed."""
    found: dict[str, dict[str, list[float]]] = defaultdict(dict)
    for check in report.checks:
        for metric in check.metrics:
            if metric.unit == "us" and metric.samples and (metric.headline or metric.verdict == "fail"):
                found[f"{check.id}: {metric.name}, us"][_owner(check)] = metric.samples
    for title, boxes in list(found.items())[:_MOST_CHARTS]:
        names = [name.replace("device ", "dev ") for name in boxes]
        top = max(map(max, boxes.values()))
        yield _finish(title, _new(pygal.Box, 1.08 * top, x_labels=names, box_mode="tukey"), boxes)


def trend_charts(report: Report) -> Iterator[Chart]:
    """Draws earlier runs and this one, with the band in which the worst device's figure would have passed."""
    found: dict[str, dict[str, Metric]] = defaultdict(dict)
    for check in sorted(report.checks, key=lambda check: check.outcome == "passed"):
        for metric in (metric for metric in check.metrics if metric.trend):
            title = f"{check.id}: {metric.name}, {metric.unit}"
            found[title][name_devices(check.devices) if check.devices else "host"] = metric
    for title, metrics in list(found.items())[:_MOST_CHARTS]:
        length = 1 + max(len(metric.trend) for metric in metrics.values())
        lines: dict[str, list[Any]] = {
            name: [*[None] * (length - 1 - len(metric.trend)), *metric.trend, metric.value]
            for name, metric in sorted(list(metrics.items())[: len(_COLOURS) - 2])
        }
        name, metric = next(iter(metrics.items()))
        for judgement in metric.judgements:
            if judgement.judge != "history" or judgement.detectable is None:
                continue
            width = 1 + max(judgement.tolerance, judgement.detectable)
            for edge, value in {"top": judgement.reference * width, "bottom": judgement.reference / width}.items():
                lines[f"band of {name}, {edge}"] = [{"value": value, "node": {"r": 0}}] * length
        points = [each for line in lines.values() for each in line if each is not None]
        values = [each["value"] if isinstance(each, dict) else each for each in points]
        margin = 0.05 * max(map(abs, values))
        labels = ["now" if back == 0 else f"-{back}" if back % 5 == 0 else "" for back in reversed(range(length))]
        yield _finish(title, _new(pygal.Line, max(values) + margin, min(values) - margin, x_labels=labels), lines)


def time_charts(report: Report) -> Iterator[Chart]:
    """Draws what checks charted over time, and what the devices' sensors read."""
    found: dict[str, dict[str, Points]] = defaultdict(dict)
    for check in report.checks:
        for name, points in check.series.items():
            found[f"{check.id}: {name}"][_owner(check)] = points
    for device in report.devices:
        for name, points in device.telemetry.items():
            found[name][f"device {device.id}"] = points
    for title, lines in found.items():
        if max(map(len, lines.values())) > 1:
            top = max(value for points in lines.values() for _, value in points)
            yield _finish(title, _new(pygal.XY, 1.08 * top, show_dots=False, x_title="seconds"), lines)


def histogram(title: str, edges: Sequence[float], counts: Sequence[int]) -> Chart:
    """Draws how many cards fall between each two edges."""
    bars = [(count, *ends) for count, ends in zip(counts, itertools.pairwise(edges), strict=True) if count]
    top = 1.08 * max(*counts, 4)  # a lower axis would be marked in fractions of a card
    chart = _new(pygal.Histogram, top, xrange=(edges[0], edges[-1]), x_value_formatter=figure)
    return _finish(title, chart, {"cards": bars})
