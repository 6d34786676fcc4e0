"""The config's `[[kernel]]` tables."""

from pathlib import Path
from typing import Annotated, Literal

import msgspec

from ascendbench.tables import Positive, Table, existing_file

_Scalar = Literal[
    "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16", "float32", "float64"
]


class KernelArgument(Table):
    """One argument of a kernel: a value, an input, an output, scratch memory or the control address."""

    value: int | float | None = None
    input: str | None = None
    """A file of raw bytes."""
    output: str | None = None
    """A file of the bytes that the kernel should write."""
    scratch: Positive | None = None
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
        """Makes its paths absolute, and refuses those that name no file."""
        self.input = self.input and existing_file(folder, self.input)
        self.output = self.output and existing_file(folder, self.output)


class Kernel(Table):
    """A compiled kernel to launch, with the outputs that it should give."""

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
        """Makes its paths absolute, and refuses those that name no file."""
        self.file = existing_file(folder, self.file)
        for argument in self.arguments:
            argument.locate(folder)
