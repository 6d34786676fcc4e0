"""Exporting a torch module as ONNX that atc accepts."""

import contextlib
import inspect
import io
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import torch

OPSET = 17  # atc takes up to 18, and 17 is the first with LayerNormalization


def export_onnx(
    module: "torch.nn.Module",
    examples: Mapping[str, "torch.Tensor"],
    path: Path,
    variable: Mapping[str, Sequence[int]] | None = None,
) -> None:
    """Writes a module to `path` as ONNX, in an opset that atc accepts. It prints nothing.

    `examples` holds a tensor for each input, by name, in the order of `forward`'s parameters. `variable` lists, for an
    input's name, the axes that may have other extents than the example's:

        export_onnx(module, {"images": torch.zeros(2, 3, 224, 224)}, path, variable={"images": [0]})
    """
    import torch

    axes = {name: {axis: f"{name}_{axis}" for axis in listed} for name, listed in (variable or {}).items()}
    # The tracing exporter takes a tenth of the time, for as long as torch has it.
    can_trace = "dynamo" in inspect.signature(torch.onnx.export).parameters and hasattr(torch.onnx, "utils")
    options: dict[str, Any] = {"dynamo": False, "opset_version": OPSET} if can_trace else {"opset_version": 18}
    with warnings.catch_warnings(), contextlib.redirect_stdout(io.StringIO()), torch.no_grad():
        warnings.simplefilter("ignore")
        torch.onnx.export(
            module, tuple(examples.values()), str(path), input_names=list(examples), dynamic_axes=axes, **options
        )
