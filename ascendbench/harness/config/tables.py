"""The config's `[[tables]]`: what a user gives the suites to check."""

import fnmatch
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.speed.rules import Limit, Tolerance

MAX_FILE_BYTES = 1 << 30
CAST_ROUTES = ("cast", "copy in", "copy out", "blocking copy in", "blocking copy out")

_Positive = Annotated[int, msgspec.Meta(gt=0)]
_Scalar = Literal[
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"
]


class _Table(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    def locate(self, folder: Path) -> None:
        """Makes its paths absolute."""


def _existing(folder: Path, name: str, limit: int = MAX_FILE_BYTES) -> str:
    path = folder / Path(name).expanduser()
    if not path.is_file():
        raise ValueError(f"{path} is not a file")
    if not 0 < path.stat().st_size <= limit:
        raise ValueError(f"{path} is empty, or larger than the limit of {limit >> 30} GiB")
    return str(path)


class KernelArgument(_Table):
    value: int | float | None = None
    input: str | None = None
    """A file of raw bytes."""
    output: str | None = None
    """A file of the bytes that the kernel should write."""
    scratch: _Positive | None = None
    control_address: bool = False
    dtype: _Scalar | None = None
    """Of a value, or of an output that is compared with a tolerance."""
    tolerance: Annotated[float, msgspec.Meta(ge=0)] | None = None

    def __post_init__(self) -> None:
        kinds = [self.value, self.input, self.output, self.scratch, self.control_address or None]
        if sum(kind is not None for kind in kinds) != 1:
            raise ValueError("give exactly one of value, input, output, scratch and control_address")
        if self.tolerance is not None and self.output is None:
            raise ValueError("only an output has a tolerance")
        if self.dtype is None and (self.value is not None or self.tolerance is not None):
            raise ValueError("a value, or an output with a tolerance, needs a dtype")
        if self.value is not None and self.dtype and "int" in self.dtype:
            bits, signed = int(self.dtype.partition("int")[2]), self.dtype.startswith("int")
            least = -(2 ** (bits - 1)) if signed else 0
            if not isinstance(self.value, int) or not least <= self.value < least + 2**bits:
                raise ValueError(f"{self.value} is not an {self.dtype}")

    def locate(self, folder: Path) -> None:
        self.input = self.input and _existing(folder, self.input)
        self.output = self.output and _existing(folder, self.output)


class Kernel(_Table):
    file: str
    function: str
    arguments: list[KernelArgument]
    core: Literal["ai", "vector", "cube", "cpu"] = "ai"
    blocks: Annotated[int, msgspec.Meta(gt=0, le=65535)] = 1
    soc: str = "*"
    """A pattern of the SoCs that the binary was compiled for."""

    def __post_init__(self) -> None:
        if not any(argument.output for argument in self.arguments):
            raise ValueError("a kernel needs an output, or there is nothing to check")

    def locate(self, folder: Path) -> None:
        self.file = _existing(folder, self.file)
        for argument in self.arguments:
            argument.locate(folder)


class Waiver(_Table):
    """Casts that are known to deviate. All but the reason are patterns."""

    source: str
    target: str
    reason: Annotated[str, msgspec.Meta(pattern=r"\S")]
    route: str = "*"
    soc: str = "*"

    def __post_init__(self) -> None:
        from ascendbench.dtypes import DTYPES

        names = [dtype.name for dtype in DTYPES]
        for pattern, choices in [(self.source, names), (self.target, names), (self.route, CAST_ROUTES)]:
            if not fnmatch.filter(choices, pattern):
                raise ValueError(f"{pattern!r} matches none of {', '.join(choices)}")


class Model(_Table):
    file: str
    name: str = ""
    onnx: str | None = None
    """The reference for an offline model."""
    inputs: list[str] = []
    input_shape: str = ""
    precision: Literal["origin", "fp16", "mixed_float16", "mixed_bfloat16", "cube_fp16in_fp32out"] | None = None
    tolerance: Annotated[float, msgspec.Meta(ge=0)] | None = None

    def locate(self, folder: Path) -> None:
        self.file = _existing(folder, self.file, 32 << 30)
        self.onnx = self.onnx and _existing(folder, self.onnx, 2 << 30)
        self.name = self.name or Path(self.file).name
        if Path(self.file).suffix.lower() not in (".onnx", ".om", ".om2"):
            raise ValueError(f"the model {self.file} is neither .onnx nor .om")
        for position, source in enumerate(self.inputs):
            name, equals, path = ("", "", source) if (folder / source).exists() else source.partition("=")
            if not path or not (folder / path).exists():
                raise ValueError(f"the input {folder / (path or source)} is neither a file nor a folder")
            self.inputs[position] = f"{name}{equals}{folder / path}"


class LayoutSizes(_Table):
    """A training job's. Whether they fit the world is for the check to say."""

    dp: _Positive | None = None
    fsdp: _Positive | None = None
    tp: _Positive | None = None
    ring: _Positive | None = None
    ulysses: _Positive | None = None
    ep: _Positive | None = None
    efsdp: _Positive | None = None
    edp: _Positive | None = None

    @property
    def given(self) -> dict[str, int]:
        return {name: size for name, size in msgspec.structs.asdict(self).items() if size}


class Tables(msgspec.Struct, kw_only=True):
    kernel: list[Kernel] = []
    waive: list[Waiver] = []
    model: list[Model] = []
    layout: list[LayoutSizes] = []
    limit: list[Limit] = []
    tolerance: list[Tolerance] = []


_ANY_CASE = ("core", "dtype", "source", "target", "route", "soc", "precision")


def _normalised(value: Any, key: str = "") -> Any:
    if isinstance(value, dict):
        names = {name.lower().replace("-", "_"): item for name, item in value.items()}
        if len(names) < len(value):
            raise ValueError(f"a key is given twice in {', '.join(value)}")
        return {name: _normalised(item, name) for name, item in names.items()}
    if isinstance(value, list):
        return [_normalised(item) for item in value]
    return value.lower() if isinstance(value, str) and key in _ANY_CASE else value


def read_tables(found: dict[str, Any], folder: Path, source: str) -> Tables:
    """A lone `[name]` is taken for one `[[name]]`."""
    try:
        lists = {name: [value] if isinstance(value, dict) else value for name, value in found.items()}
        tables = msgspec.convert(_normalised(lists), Tables)
        for name in found:
            for table in getattr(tables, name):
                if isinstance(table, _Table):
                    table.locate(folder)
    except (msgspec.ValidationError, ValueError, OSError) as error:
        raise InputError(f"{source}: {str(error).replace('`$.', '`')}") from error
    return tables
