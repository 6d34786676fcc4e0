"""The shapes that a model is converted for, and whether they suit its gears."""

from collections.abc import Mapping
from pathlib import Path

import onnx

from ascendbench.errors import InputError
from ascendbench.inference import feeds, graphs, guesses
from ascendbench.inference.shapes import Ranges, input_shape_option, ranges_of

_FREE = (0, -1)


def specs_of(model: onnx.ModelProto, text: str) -> list[feeds.Spec]:
    """Describes the inputs in the graph's order. One that `text` leaves out has the shape that the graph declares."""
    specs = [
        feeds.Spec(port.name, port.dtype, None if port.shape is None else ranges_of(port.shape))
        for port in graphs.inputs_of(model)
    ]
    return feeds.narrow(specs, text)


def of_all_inputs(model: onnx.ModelProto, path: Path, text: str) -> dict[str, Ranges]:
    """Returns the shape of every input, or raises `InputError` if one is not known."""
    shapes = {}
    for spec in specs_of(model, text):
        if spec.ranges is None:
            raise InputError(f"{path} does not say what shape its input {spec.name} has; {feeds.shape_advice(spec)}")
        shapes[spec.name] = spec.ranges
    return shapes


def _free_axes(ranges: Ranges) -> list[int]:
    return [axis for axis, (least, most) in enumerate(ranges) if least != most]


def _example(model: onnx.ModelProto, shapes: Mapping[str, Ranges], axes: list[int]) -> str:
    """Writes an --input-shape that has -1 at just those axes, and likely extents at the others."""
    specs = [spec._replace(ranges=shapes[spec.name]) for spec in specs_of(model, "")]
    *_, likely = guesses.likely_shapes(model, specs)
    is_static = not any(map(_free_axes, shapes.values()))
    example = {}
    for (name, ranges), shape in zip(shapes.items(), likely, strict=True):
        has_axes = len(ranges) == 4 or axes == [0]
        varies = has_axes and (is_static or set(axes) <= set(_free_axes(ranges)))
        example[name] = tuple(_FREE if varies and axis in axes else (n, n) for axis, n in enumerate(shape))
    return input_shape_option(example)


def require_fit_to_gears(
    model: onnx.ModelProto, shapes: Mapping[str, Ranges], gears: Mapping[str, str], input_format: str
) -> None:
    """Raises `InputError`, with an example, unless the free axes are the ones that the gears give extents for.

    `gears` holds the values of atc's three flags for gears. atc would refuse too, but late and without advice.
    """
    free = [_free_axes(ranges) for ranges in shapes.values()]
    if gears["dynamic_dims"]:
        first, count = gears["dynamic_dims"].partition(";")[0], sum(map(len, free))
        if first.count(",") + 1 != count:
            raise InputError(
                f"each gear needs one number for each -1, of which there are {count}, and the first is {first}. "
                f"Change the gears, or give extents for the axes that do not vary in {input_shape_option(shapes)}"
            )
        return
    if gears["dynamic_batch_size"]:
        axes, rule = [0], "with batch sizes, the first axis must be -1 and every other axis must have an extent"
    elif gears["dynamic_image_size"]:
        axes = [1, 2] if input_format == "NHWC" else [2, 3]
        rule = "with image sizes, the height and the width must be -1 and every other axis must have an extent"
    else:
        return
    if not any(free) or any(each not in ([], axes) for each in free):
        is_static = all(port.is_static for port in graphs.inputs_of(model))
        caution = "A model with fixed shapes must often be exported again, with those axes free. " if is_static else ""
        raise InputError(
            f"{rule}. The model declares {graphs.declared_shapes(model)}. {caution}"
            f"Give the shapes, for example with {_example(model, shapes, axes)}"
        )
