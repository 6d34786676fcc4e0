"""Input shapes as atc writes them: `ids:1,128;images:1~8,3,-1,-1;scale:`."""

import re
import shlex
from collections.abc import Mapping

from ascendbench.errors import InputError

Ranges = tuple[tuple[int, int], ...]
"""The least and the most of each extent. A most of -1 is no limit."""


def _extent(text: str, whole: str) -> tuple[int, int]:
    match = re.fullmatch(r"-1|(\d{1,18})(?:~(\d{1,18}|-1))?", text.replace(" ", ""))
    if match and not match[1]:
        return 0, -1
    if match and (match[2] == "-1" or int(match[1]) <= int(match[2] or match[1])):
        return int(match[1]), int(match[2] or match[1])
    raise InputError(f"{text.strip()!r} in the shapes {whole!r} is not a number, -1 or a range such as 1~8")


def parse_input_shapes(text: str) -> dict[str, Ranges]:
    """Returns the ranges of each input that the text names, or raises `InputError`."""
    shapes = {}
    for item in filter(str.strip, text.split(";")):
        name, _, extents = (part.strip() for part in item.rpartition(":"))
        if not name or name in shapes:
            raise InputError(f"the shapes {text!r} must name each input once, as in ids:1,128;mask:1,128")
        shapes[name] = tuple(_extent(extent, text) for extent in extents.split(",")) if extents else ()
    return shapes


def format_extents(ranges: Ranges) -> str:
    """Writes one input's ranges as atc does, such as `1~8,3,-1`."""
    return ",".join(
        "-1" if (least, most) == (0, -1) else str(least) if least == most else f"{least}~{most}"
        for least, most in ranges
    )


def format_input_shapes(shapes: Mapping[str, Ranges]) -> str:
    """Writes the value of atc's --input_shape."""
    return ";".join(f"{name}:{format_extents(ranges)}" for name, ranges in shapes.items())


def input_shape_option(shapes: Mapping[str, Ranges]) -> str:
    """Writes our --input-shape option, ready to be pasted into a shell."""
    return f"--input-shape {shlex.quote(format_input_shapes(shapes))}"


def ranges_of(shape: tuple[int, ...]) -> Ranges:
    """Returns the ranges that a declared shape allows. A negative extent allows any."""
    return tuple((0, -1) if extent < 0 else (extent, extent) for extent in shape)


def fits(shape: tuple[int, ...], ranges: Ranges) -> bool:
    """Returns whether a shape has the right rank, and each extent within its range."""
    pairs = zip(shape, ranges, strict=False)
    return len(shape) == len(ranges) and all(least <= n and (n <= most or most < 0) for n, (least, most) in pairs)
