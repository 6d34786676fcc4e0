"""The one dtype table. A dtype's name is its attribute on `torch`."""

from typing import NamedTuple


class DType(NamedTuple):
    name: str
    acl: int


DTYPES = (
    DType("bool", 12),
    DType("int8", 2),
    DType("int16", 6),
    DType("int32", 3),
    DType("int64", 9),
    DType("uint8", 4),
    DType("uint16", 7),
    DType("uint32", 8),
    DType("uint64", 10),
    DType("float8_e4m3fn", 36),
    DType("float8_e5m2", 35),
    DType("float16", 1),
    DType("bfloat16", 27),
    DType("float32", 0),
    DType("float64", 11),
    DType("complex64", 16),
    DType("complex128", 17),
)
