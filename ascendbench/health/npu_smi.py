"""Reading the table of `npu-smi info`, as the program prints it or as people paste it."""

import re
from typing import NamedTuple

from ascendbench.health.readings import Reading

_PAIR = re.compile(r"(\d+)\s*/\s*(\d+)")
_HEALTH = {word.lower(): word for word in ("OK", "Warning", "Alarm", "Critical", "UNKNOWN")}


class Table(NamedTuple):
    version: str | None
    readings: list[Reading]
    is_cut: bool
    complaints: list[str]
    """What the program said beside the table, or instead of it."""


def _cells(line: str) -> list[str]:
    """Those that a bar closes. Widths change with the driver."""
    return [" ".join(cell.split()) for cell in line.replace("\uff5c", "|").split("|")[1:-1]]


def _number(word: str) -> float | None:
    return float(word) if re.fullmatch(r"\d{1,9}(\.\d+)?", word) else None


def _first_line(cells: list[str], id: int) -> Reading | None:
    *identity, health = cells[: 3 if len(cells) > 1 and cells[0].isdecimal() else 2] or [""]
    card, _, name = " ".join(identity).partition(" ")
    if not (card.isdecimal() and name and health.lower() in _HEALTH):
        return None
    power, temperature, *_ = (*map(_number, " ".join(cells[len(identity) + 1 :]).split()[:2]), None, None)
    health = _HEALTH[health.lower()]
    return Reading(id=id, card=int(card), name=name, health=health, power=power or None, temperature=temperature)


def _second_line(reading: Reading, cells: list[str], second_id: str) -> bool:
    if len(cells) < 3 or not (pairs := _PAIR.findall(cells[-1])):
        return False
    numbers = [int(word) for word in " ".join(cells[:-2]).split() if word.isdecimal()]
    reading.chip = numbers[0] if numbers else None
    if second_id and numbers[1:]:
        setattr(reading, second_id, numbers[1])
    reading.id = reading.id if reading.logic_id is None else reading.logic_id
    reading.bus_id = cells[-2].lower() if ":" in cells[-2] else None
    reading.memory_used_mb, reading.memory_total_mb = map(int, pairs[-1])
    return True


def _add_process(readings: list[Reading], cells: list[str]) -> None:
    place = cells[0].split()
    if len(cells) > 2 and cells[1].isdecimal() and all(word.isdecimal() for word in place):
        for reading in readings:
            if list(map(int, place)) == [reading.card, reading.chip][: len(place)]:
                reading.processes = [*(reading.processes or ()), int(cells[1])]


def parse_npu_smi(text: str) -> Table:
    """Of several tables in a row, the last."""
    readings: list[Reading] = []
    second_id, in_processes, is_open, is_cut, unfinished = "", False, False, False, None
    for line in text.splitlines():
        cells = _cells(line)
        heading = " ".join(cells).lower()
        if "|" in line or "+-" in line or "+=" in line:
            is_open = not re.search(r"\+=+(\+=+)+\+\s*$", line)
        if "health" in heading and "name" in heading:
            readings, in_processes, is_cut, unfinished = [], False, False, None
        elif heading.startswith("chip"):
            second_id = "physical_id" if "phy-id" in heading else "logic_id" if "device" in heading else ""
        elif "process id" in heading:
            in_processes = True
            for reading in readings:
                reading.processes = []
        elif in_processes and cells:
            _add_process(readings, cells)
        elif first := _first_line(cells, len(readings)):
            is_cut, unfinished = is_cut or unfinished is not None, first
            readings.append(first)
        elif unfinished and _second_line(unfinished, cells, second_id):
            unfinished = None
    version = re.search(r"(?i)version:\s*([\w.-]+)", text)
    complaints = re.findall(r"(?im)^\W*?(\[warning\].*\S|dcmi.*ret is -?\d+)", text)
    return Table(version[1] if version else None, readings, is_cut or is_open or unfinished is not None, complaints)
