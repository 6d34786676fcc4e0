"""The table of C prototypes in prototypes.txt, as ctypes types."""

import ctypes
import functools
from pathlib import Path
from typing import Any, NamedTuple

_TYPES: dict[str, Any] = {
    "void": None,
    "status": ctypes.c_int32,
    "i32": ctypes.c_int32,
    "i64": ctypes.c_int64,
    "u8": ctypes.c_uint8,
    "u16": ctypes.c_uint16,
    "u32": ctypes.c_uint32,
    "u64": ctypes.c_uint64,
    "f32": ctypes.c_float,
    "ptr": ctypes.c_void_p,
    "char*": ctypes.c_char_p,
}


class Prototype(NamedTuple):
    """One C function's group of libraries, its types by their short names, and whether CANN 8.1 has it."""

    library: str
    result: str
    arguments: tuple[str, ...]
    in_8_1: bool


def ctype(name: str) -> Any:
    """Returns the ctypes type for a short name of the table, such as `u32` or `ptr*`."""
    return _TYPES[name] if name in _TYPES else ctypes.POINTER(_TYPES[name.removesuffix("*")])


@functools.cache
def prototypes() -> dict[str, Prototype]:
    """Returns every function that ascendbench may call, by its C name."""
    table = {}
    library = ""
    for line in Path(__file__).with_suffix(".txt").read_text(encoding="ascii").splitlines():
        if line.startswith("["):
            library = line.strip("[]")
        elif line and not line.startswith("#"):
            name, signature, *newer = line.split()
            result, arguments = signature.removesuffix(")").split("(")
            table[name] = Prototype(library, result, tuple(filter(None, arguments.split(","))), not newer)
    return table
