"""The matrix of casts, from the facts that the dtypes suite records."""

import re
from collections import defaultdict
from typing import NamedTuple

from ascendbench.results.model import Report

# Worst first, each with the sign that stands for it.
SIGNS = {"wrong": "✗", "waived": "W", "unsupported": "·", "substituted": "S", "exact": "✓"}
_NAME = re.compile(r"(\w+) to (\w+)(?: by (.+))?")


class Cell(NamedTuple):
    status: str
    details: str


class CastMatrix(NamedTuple):
    devices: list[int]
    """All that gave the same results."""
    sources: list[str]
    targets: list[str]
    cells: dict[tuple[str, str], Cell]
    rules: dict[str, list[str]]
    """The pairs that follow each rule."""


def _matrix(devices: list[int], facts: tuple[tuple[str, str], ...]) -> CastMatrix:
    found: dict[tuple[str, str], list[Cell]] = defaultdict(list)
    rules: dict[str, list[str]] = defaultdict(list)
    for name, value in facts:
        match = _NAME.fullmatch(name)
        assert match
        status, *details = value.split("; ")
        found[match[1], match[2]].append(Cell(status, f"{name}: {value}"))
        for detail in details:
            rules[detail].append(name)
    cells = {
        pair: Cell(
            min((cell.status for cell in routes), key=list(SIGNS).index), "\n".join(cell.details for cell in routes)
        )
        for pair, routes in found.items()
    }
    sources, targets = (list(dict.fromkeys(pair[side] for pair in cells)) for side in (0, 1))
    return CastMatrix(devices, sources, targets, cells, dict(sorted(rules.items())))


def cast_matrices(report: Report) -> list[CastMatrix]:
    facts: dict[int, list[tuple[str, str]]] = defaultdict(list)
    for check in report.checks:
        for name, value in check.facts.items():
            if len(check.devices) == 1 and _NAME.fullmatch(name) and value.partition("; ")[0] in SIGNS:
                facts[check.devices[0]].append((name, value))
    alike: dict[tuple[tuple[str, str], ...], list[int]] = defaultdict(list)
    for device in sorted(facts):
        alike[tuple(facts[device])].append(device)
    return [_matrix(devices, shared) for shared, devices in alike.items()]
