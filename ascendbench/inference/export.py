"""From a torch module to ONNX that atc takes."""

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
    """`variable` names each input's axes that may have other extents than its example's. It prints nothing."""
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
