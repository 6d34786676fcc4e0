"""Checking an offline model's file before CANN loads it, since CANN's own message for a bad file names no cause."""

import struct
from pathlib import Path

from ascendbench.errors import InputError

MAX_BYTES = 32 << 30
MAGIC = b"IMOD"
# magic, header size, version, short length, model type, name, sub-models, platform, length, whether shapes are dynamic
HEADER = struct.Struct("<4sII64xI2xBx32s40xI20s4xQxB62x")
_ZIP = b"PK\x03\x04"  # the newer OM2


def check_model_file(path: Path) -> str:
    """Raises `InputError` unless the file is a whole offline model. Returns the platform in its header, or ""."""
    try:
        if path.exists() and not path.is_file():
            raise InputError(f"the model {path} is not a file")
        size = path.stat().st_size
        with path.open("rb") as file:
            start = file.read(HEADER.size)
    except OSError as error:
        raise InputError(f"cannot read the model {path}: {error.strerror}") from error
    if not 0 < size <= MAX_BYTES:
        raise InputError(
            f"the model {path} is " + (f"larger than the limit of {MAX_BYTES >> 30} GiB" if size else "empty")
        )
    if start.startswith(_ZIP) and path.suffix.lower() in (".om", ".om2"):
        return ""
    if not start.startswith(MAGIC):
        advice = "; convert ONNX with `ascendbench convert`" if start[0] == 0x08 else ""
        raise InputError(f"{path} is not an offline model (.om){advice}")
    *_, short_length, _, _, _, platform, length, _ = HEADER.unpack(start.ljust(HEADER.size, b"\0"))
    if size < (expected := HEADER.size + (length or short_length or 1)):
        raise InputError(f"the model {path} is cut short: it has {size:,} bytes, and should have at least {expected:,}")
    return str(platform.rstrip(b"\0").decode(errors="replace"))
