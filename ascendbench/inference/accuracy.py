"""How far a model's outputs are from a reference's."""

import math
from typing import Any, NamedTuple

import numpy as np

# The limits of `Error.relative`. The one for float32 allows for HF32, which CANN's convolutions use by default.
TOLERANCES = {"float32": 2e-3, "float16": 2e-2, "bfloat16": 1e-1}
PRECISION_DTYPES = {
    "origin": "float32",
    **dict.fromkeys(("fp16", "mixed_float16", "cube_fp16in_fp32out"), "float16"),
    "mixed_bfloat16": "bfloat16",
}


class Error(NamedTuple):
    """Three measures of the distance between a result and its reference."""

    absolute: float
    """The largest difference. It is infinite where the shapes differ, or where only one has a NaN or an infinity."""
    relative: float
    """The largest difference, divided by the reference's largest magnitude."""
    cosine: float
    """The cosine similarity, which is 1 for equal arrays."""


def error_of(result: np.ndarray[Any, Any], reference: np.ndarray[Any, Any]) -> Error:
    """Measures how far an array is from its reference. Compare its `relative` with `tolerance_for(...)`.

    A NaN or an infinity counts as right if the reference has the same in that place.
    """
    if result.shape != reference.shape:
        return Error(math.inf, math.inf, 0.0)
    wide = np.complex128 if reference.dtype.kind == "c" else np.float64
    got, wanted = result.astype(wide).ravel(), reference.astype(wide).ravel()
    finite = np.isfinite(got) & np.isfinite(wanted)
    if not np.array_equal(got[~finite], wanted[~finite], equal_nan=True):
        return Error(math.inf, math.inf, 0.0)
    got, wanted = got[finite], wanted[finite]
    absolute, scale = float(np.abs(got - wanted).max(initial=0)), float(np.abs(wanted).max(initial=0))
    norms = float(np.linalg.norm(got) * np.linalg.norm(wanted))
    if not absolute:
        return Error(0.0, 0.0, 1.0)
    relative = absolute / scale if scale else math.inf
    cosine = float(np.vdot(got, wanted).real / norms) if norms else 0.0
    return Error(absolute, relative, cosine)


def tolerance_for(precision: str, output_dtype: str) -> float:
    """Returns the largest `Error.relative` that is allowed for an output.

    `precision` is the mode that the model was converted with, such as "origin" or "fp16". `output_dtype` is a name,
    such as "float16". The coarser of the two decides.
    """
    return max(TOLERANCES[PRECISION_DTYPES[precision]], TOLERANCES.get(output_dtype, 0))
