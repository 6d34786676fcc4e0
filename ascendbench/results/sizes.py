"""Byte counts as people write them."""

import re

_UNITS = {"B": 1, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30}


def parse_size(text: str) -> int:
    """Reads a size such as "64MiB" as bytes. Raises `ValueError` for anything else."""
    match = re.fullmatch(r"\s*(\d+)\s*([a-z]+)\s*", text, re.IGNORECASE)
    factor = next((factor for unit, factor in _UNITS.items() if match and unit.lower() == match[2].lower()), 0)
    if not match or not factor or not int(match[1]):
        raise ValueError(f"{text!r} is not a size; write a positive whole number and one of {', '.join(_UNITS)}")
    return int(match[1]) * factor


def format_size(count: int) -> str:
    """Writes a count of bytes in the largest unit that divides it."""
    unit = next(unit for unit, factor in reversed(_UNITS.items()) if count % factor == 0)
    return f"{count // _UNITS[unit]}{unit}"
