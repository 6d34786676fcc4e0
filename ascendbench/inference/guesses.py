"""Shapes for made-up inputs, where an ONNX model leaves axes free."""

from collections.abc import Iterator, Sequence

import onnx

from ascendbench.inference import graphs
from ascendbench.inference.description import Shape
from ascendbench.inference.feeds import USUAL_EXTENT, Spec

_IMAGE_SIDE = 224
_MEL_FRAMES = 3000  # Whisper takes no other number
_AUDIO_SAMPLES = 16000  # one second, at the usual rate of speech models
_CACHE_WORDS = ("past", "cache")


def _is_cache(spec: Spec) -> bool:
    """Returns whether the input holds a decoder's keys or values of earlier tokens."""
    return len(spec.ranges or ()) >= 3 and any(word in spec.name.lower() for word in _CACHE_WORDS)


def _extent_in_decoder(spec: Spec) -> int:
    """Returns a length for one step of decoding: one new token, after earlier ones, with a mask over all of them."""
    if "mask" in spec.name.lower() or "encoder" in spec.name.lower():
        return USUAL_EXTENT
    return USUAL_EXTENT - 1 if _is_cache(spec) else 1


def _extent_by_kind(spec: Spec, axis: int, channels: int | None) -> int:
    """Returns an extent that suits an image, a spectrogram or audio, if the input looks like one."""
    rank = len(spec.ranges or ())
    if channels and axis == 1:
        return channels
    if rank == 4:
        return 3 if axis == 1 and spec.ranges and spec.ranges[3] not in ((1, 1), (3, 3)) else _IMAGE_SIDE
    if rank == 3 and channels:
        return _MEL_FRAMES
    return _AUDIO_SAMPLES if rank == 2 and spec.dtype.kind == "float" and "mask" not in spec.name else USUAL_EXTENT


def _channels_of_inputs(model: onnx.ModelProto) -> dict[str, int]:
    """Finds the inputs that go straight into a convolution, whose weights tell their number of channels."""
    weights = {tensor.name: tensor.dims for tensor in model.graph.initializer}
    origins = {value.name: value.name for value in graphs.true_inputs(model)}
    channels = {}
    for node in model.graph.node:
        if node.op_type in ("Cast", "Identity") and node.input[0] in origins:
            origins[node.output[0]] = origins[node.input[0]]
        elif node.op_type == "Conv" and node.input[0] in origins and node.input[1] in weights:
            groups = next((attribute.i for attribute in node.attribute if attribute.name == "group"), 1)
            channels[origins[node.input[0]]] = weights[node.input[1]][1] * groups
    return channels


def _informed_shapes(model: onnx.ModelProto, specs: Sequence[Spec]) -> list[Shape]:
    """Chooses extents by what each input seems to be. Axes with the same name in the graph get the same extent."""
    names = {
        (value.name, axis): dim.dim_param
        for value in graphs.true_inputs(model)
        for axis, dim in enumerate(value.type.tensor_type.shape.dim)
        if dim.dim_param.strip("?")
    }
    chosen = {
        names[spec.name, axis]: least
        for spec in specs
        for axis, (least, most) in enumerate(spec.ranges or ())
        if least == most and (spec.name, axis) in names
    }
    is_decoder, channels = any(map(_is_cache, specs)), _channels_of_inputs(model)
    shapes = []
    for spec in specs:
        wanted = []
        for axis in range(len(spec.ranges or ())):
            if axis == 0:
                extent = 1
            else:
                extent = (
                    _extent_in_decoder(spec) if is_decoder else _extent_by_kind(spec, axis, channels.get(spec.name))
                )
            name = names.get((spec.name, axis))
            wanted.append(chosen.setdefault(name, extent) if name else extent)
        shapes.append(spec.nearest_shape(wanted))
    return shapes


def likely_shapes(model: onnx.ModelProto, specs: Sequence[Spec]) -> Iterator[list[Shape]]:
    """Yields one or two sets of shapes that the specs allow: the usual ones, and then the better informed."""
    usual = [spec.usual_shape() for spec in specs]
    yield usual
    informed = _informed_shapes(model, specs)
    if informed != usual:
        yield informed
