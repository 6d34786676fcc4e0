"""The emulator's C files, and the names of the functions that they export."""

import functools
import re
from pathlib import Path

_DEFINED = re.compile(r"(?m)^API [^(]*?(\w+)\(")
_INERT = re.compile(r"(?<!define )\b(?:ACCEPTED|OPAQUE|REFUSED)\((\w+)\)")  # the macros of runtime/inert.c


def c_sources() -> list[Path]:
    """Lists every C file of the emulator's library."""
    return sorted(Path(__file__).parent.glob("csrc/**/*.c"))


@functools.cache
def exported_names() -> frozenset[str]:
    """Gives the name of every function that the newest emulated CANN exports."""
    text = "\n".join(source.read_text(encoding="utf-8") for source in c_sources())
    return frozenset(_DEFINED.findall(text) + _INERT.findall(text))
