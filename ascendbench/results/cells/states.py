"""The order of a cell's states, and a cell in words."""

from typing import get_args

from ascendbench.results.model import Cell, CellState

STATES: tuple[CellState, ...] = get_args(CellState)
RIGHT = ("exact", "within")

Key = tuple[str, str, str]


def badness(state: CellState) -> int:
    """Gives a number that grows from the best state to the worst."""
    return STATES.index(state)


def key_of(cell: Cell) -> Key:
    """Names a cell in the same way on every card and in every run."""
    return cell.operator, cell.dtype, cell.case


def name_cell(cell: Cell) -> str:
    """Writes a cell's place, such as `mm in float16 (strided)`."""
    return f"{cell.operator} in {cell.dtype} ({cell.case})"


def name_state(state: CellState) -> str:
    """Writes a state so that it can follow `is` or `was`."""
    words = {"within": "within tolerance", "beyond": "beyond tolerance", "fell_back": "run on the CPU"}
    return {**words, "crashed": "crashing", "hung": "hanging"}.get(state, state)


def has_doubled(before: Cell, after: Cell) -> bool:
    """Says whether the RMS error is over twice what it was. An error below the host's own counts as the host's."""
    return bool(before.errors and after.errors and after.errors[-1] > 2 * max(before.errors[-1], 1.0))
