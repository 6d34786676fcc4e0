"""Reading the table of `npu-smi info`, as the program prints it or as people paste it."""

import re
from typing import NamedTuple

from ascendbench.errors import InputError
from ascendbench.health.readings import Reading

MOST_CHIPS = 256
_MOST_COMPLAINTS, _COMPLAINT_LENGTH = 20, 300

# The text is a stranger's. Each pattern is anchored or bounded, so that the time stays linear and numbers stay small.
_PAIR = re.compile(r"(?<!\d)(\d{1,12}) ?/ ?(\d{1,12})(?!\d)")
_COMPLAINT = re.compile(r"(?im)^[^\w\n]{0,200}?(\[warning\].*|dcmi.{0,200}ret is -?\d{1,9})")
_STATUS = re.compile(r"(?i)ret is (-?\d{1,9})")
_VERSION = re.compile(r"(?i)version:\s{0,40}([\w.-]{1,60})")
_HEALTH = {word.lower(): word for word in ("OK", "Warning", "Alarm", "Critical", "UNKNOWN")}


class Table(NamedTuple):
    """What the output of `npu-smi info` holds."""

    version: str | None
    readings: list[Reading]
    is_cut: bool
    complaints: list[str]
    """What the program said beside the table, or instead of it."""
    status: int | None
    """The driver's error code, if the program printed one."""


def _cells(line: str) -> list[str]:
    """Returns the cells that a bar closes. Their widths change with the driver, so blanks are evened out."""
    return [" ".join(cell.split()) for cell in line.split("|")[1:-1]]


def _is_integer(word: str) -> bool:
    return len(word) <= 12 and word.isdecimal()


def _is_closing_rule(line: str) -> bool:
    """Tells whether the line ends like `+===+===+`, as the rows of a card and of its processes do."""
    *before, last = line.rstrip().rsplit("+", 3)
    return not last and len(before) == 3 and all(set(part) == {"="} for part in before[1:])


def _number(word: str) -> float | None:
    return float(word) if re.fullmatch(r"\d{1,9}(\.\d+)?", word) else None


def _first_line(cells: list[str], id: int) -> Reading | None:
    """Reads the first of a chip's two lines. Its card and name share a cell, or have one each."""
    health_at = 2 if _is_integer(cells[0]) else 1
    if len(cells) <= health_at:
        return None
    card, _, name = " ".join(cells[:health_at]).partition(" ")
    health = _HEALTH.get(cells[health_at].lower())
    if not (_is_integer(card) and name and health):
        return None
    figures = [*" ".join(cells[health_at + 1 :]).split(), "", ""]
    power, temperature = _number(figures[0]), _number(figures[1])
    return Reading(id=id, card=int(card), name=name[:60], health=health, power=power or None, temperature=temperature)


def _add_second_line(reading: Reading, cells: list[str], second_id: str) -> bool:
    """Returns False if these cells are no second line. `second_id` is the field that follows the chip's number."""
    pairs = _PAIR.findall(cells[-1])
    if len(cells) < 3 or not pairs:
        return False
    numbers = [int(word) for word in " ".join(cells[:-2]).split() if _is_integer(word)]
    reading.chip = numbers[0] if numbers else None
    if second_id and numbers[1:]:
        setattr(reading, second_id, numbers[1])
    reading.id = reading.id if reading.logic_id is None else reading.logic_id
    reading.bus_id = cells[-2].lower()[:60] if ":" in cells[-2] else None
    reading.memory_used_mb, reading.memory_total_mb = map(int, pairs[-1])
    return True


_Processes = dict[tuple[int | None, ...], list[int]]
"""Process ids by card and chip, or by card alone where the table gives no chip."""


def _add_process(processes: _Processes, cells: list[str]) -> None:
    place = cells[0].split()
    if len(cells) > 2 and _is_integer(cells[1]) and all(map(_is_integer, place)):
        processes.setdefault(tuple(map(int, place)), []).append(int(cells[1]))


def parse_npu_smi(text: str) -> Table:
    """Reads the last table in the text. Raises `InputError` if it lists more than `MOST_CHIPS` chips."""
    readings: list[Reading] = []
    processes: _Processes | None = None  # None until the list of processes begins
    unfinished: Reading | None = None  # a chip whose second line has not come yet
    second_id, last_line, is_cut = "", "", False
    for line in filter(None, text.replace("\uff5c", "|").splitlines()):
        if "|" not in line and "+-" not in line and "+=" not in line:
            continue
        last_line, cells = line, _cells(line)
        heading = " ".join(cells).lower()
        if not heading:
            continue
        if "health" in heading and "name" in heading:
            readings, processes, is_cut, unfinished = [], None, False, None
        elif heading.startswith("chip"):
            second_id = "physical_id" if "phy-id" in heading else "logic_id" if "device" in heading else ""
        elif "process id" in heading:
            processes = {}
        elif processes is not None:
            _add_process(processes, cells)
        elif first := _first_line(cells, len(readings)):
            is_cut = is_cut or unfinished is not None
            unfinished = first
            readings.append(first)
            if len(readings) > MOST_CHIPS:
                raise InputError(f"the table lists more than {MOST_CHIPS} chips; give the output of one host")
        elif unfinished and _add_second_line(unfinished, cells, second_id):
            unfinished = None
    if processes is not None:
        for reading in readings:
            # Each row is given out once, so that repeated chips cannot multiply the rows.
            reading.processes = processes.pop((reading.card, reading.chip), []) + processes.pop((reading.card,), [])
    is_cut = is_cut or unfinished is not None or bool(last_line and not _is_closing_rule(last_line))
    version, status = _VERSION.search(text), _STATUS.search(text)
    complaints = dict.fromkeys(line.strip()[:_COMPLAINT_LENGTH] for line in _COMPLAINT.findall(text))
    return Table(
        version[1] if version else None,
        readings,
        is_cut,
        list(complaints)[:_MOST_COMPLAINTS],
        int(status[1]) if status else None,
    )
