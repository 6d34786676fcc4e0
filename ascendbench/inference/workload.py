"""A user's model, ready to be measured: converted if need be, with its inputs and its reference."""

import functools
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Literal

from ascendbench.dtypes import dtype_of
from ascendbench.errors import InputError
from ascendbench.inference import feeds, graphs
from ascendbench.inference.accuracy import Error, error_of, tolerance_for
from ascendbench.inference.conversion import convert
from ascendbench.inference.description import Shape
from ascendbench.inference.operands import Array
from ascendbench.inference.session import AclInference
from ascendbench.inference.shapes import format_input_shapes, ranges_of
from ascendbench.runtime.scope import closing_on_error


def is_onnx(path: Path) -> bool:
    return path.suffix.lower() == ".onnx"


class Workload:
    """`precision` is what an ONNX model is converted with. Of an offline model it only sets the tolerance."""

    def __init__(
        self,
        model: Path,
        *,
        onnx: Path | None = None,
        inputs: Sequence[str] = (),
        input_shape: str = "",
        precision: str | None = None,
        seed: int = 0,
    ) -> None:
        self._model, self._onnx = model, model if is_onnx(model) else onnx
        self._sources, self._input_shape, self._seed = inputs, input_shape, seed
        self.precision = precision or ("origin" if is_onnx(model) else "fp16")  # the second is atc's default
        self._graph = graphs.load(self._onnx, weights=False) if self._onnx else None
        self._specs: list[feeds.Spec] = []
        self._gears: list[tuple[Shape, ...]] = []

    def offline_model(self) -> Path:
        """ONNX is converted for the shapes of its inputs, or for ranges where those differ from file to file."""
        if not (self._graph and is_onnx(self._model)):
            return self._model
        ports = graphs.inputs_of(self._graph)
        specs = [
            feeds.Spec(port.name, port.dtype, None if port.shape is None else ranges_of(port.shape)) for port in ports
        ]
        self._specs = feeds.narrow(specs, self._input_shape)
        shapes = {}
        for port, seen in zip(
            ports,
            zip(*{tuple(each.shape for each in arrays) for _, arrays in self.samples()}, strict=True),
            strict=True,
        ):
            fixed = [(axis, extent) for axis, extent in enumerate(port.shape or ()) if extent >= 0]
            for shape in seen:
                if len(shape) != len(seen[0] if port.shape is None else port.shape) or any(
                    shape[axis] != n for axis, n in fixed
                ):
                    raise InputError(
                        f"the input {port.name} has the shape {list(shape)}, and must be {list(port.shape or seen[0])}"
                    )
            shapes[port.name] = tuple((min(extents), max(extents)) for extents in zip(*seen, strict=True))
        return convert(self._model, input_shape=format_input_shapes(shapes), precision=self.precision)

    def open(self, path: Path, device: int, binding: Literal["ctypes", "pyacl"]) -> AclInference:
        session = AclInference(path, device, binding=binding)
        if not is_onnx(self._model):
            found = session._description
            specs = list(map(feeds.Spec, [node.name for node in found.inputs], found.input_dtypes, found.ranges))
            with closing_on_error(session._model.runtime):
                self._specs, self._gears = feeds.narrow(specs, self._input_shape), session.gears
        return session

    def samples(self) -> Iterator[tuple[str, list[Array]]]:
        """Each with a name. Made-up inputs have the first gear, or the usual shape, that `input_shape` allows."""
        if self._sources:
            for sample in feeds.find_samples(self._sources, self._specs):
                yield sample.name, sample.read()
            return
        allowed = (gear for gear in self._gears if all(map(feeds.Spec.allows, self._specs, gear)))
        shapes = next(allowed, None) or [spec.usual_shape() for spec in self._specs]
        yield (
            "generated",
            feeds.generate(self._specs, shapes, graphs.index_limits(self._graph) if self._graph else {}, self._seed),
        )

    @property
    def has_reference(self) -> bool:
        return self._onnx is not None

    @functools.cached_property
    def _reference(self) -> graphs.Reference:
        assert self._onnx
        return graphs.Reference(self._onnx)

    def errors(self, inputs: Sequence[Array], outputs: Sequence[Array]) -> list[Error]:
        try:
            expected = self._reference(inputs)
            return [error_of(*pair) for pair in zip(outputs, expected, strict=True)]
        except Exception as error:
            raise InputError(f"{self._onnx} cannot serve as the reference on these inputs: {error}") from error

    def tolerance(self, output: Array) -> float:
        return tolerance_for(self.precision, dtype_of(output.dtype).name)
