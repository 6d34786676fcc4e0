"""The values to cast: every one of a narrow dtype, and the boundaries of a wide one."""

import functools
from typing import Any

import numpy as np

from ascendbench.dtypes import DTYPES, DType, dtype_of, reference_cast

Array = np.ndarray[Any, Any]
FLOATS = [dtype for dtype in DTYPES if dtype.kind == "float"]
LIMITS = [0, *(sign * 2**bits for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)), -2048, 1920]


def bits_of(values: Array) -> Array:
    """Views the values as unsigned integers of the same width."""
    return values.view(f"u{values.itemsize}")


def _ties(dtype: DType) -> Array:
    """In float64: some values of `dtype` in each binade, and the points halfway to the next. They include
    subnormals, the largest finite value, and the point from which a value overflows."""
    top = 1 << dtype.mantissa_bits
    binades = np.arange(1 << (8 * dtype.itemsize - 1 - dtype.mantissa_bits))[:, None] * top
    patterns = np.unique(binades + np.array([0, 1, 2, 3, top // 2, top - 2, top - 1]))
    pairs = reference_cast(np.stack([patterns, patterns ^ 1]).astype(f"u{dtype.itemsize}").view(dtype.numpy), "float64")
    values, neighbours = pairs[:, np.isfinite(pairs).all(axis=0)]
    largest = reference_cast(np.float64("inf"), dtype, saturate=True).astype(np.float64)
    last_step = np.abs(values - neighbours).max()
    return np.concatenate([values, values + np.abs(values - neighbours) / 2, [largest, largest + last_step / 2]])


def _float_boundaries(dtype: DType) -> Array:
    ties = [_ties(other) for other in FLOATS if other.itemsize < dtype.itemsize]
    near_limits = [float(limit) + step for limit in LIMITS for step in (-1.5, -1, -0.5, 0, 0.5, 1, 1.5, 2.5)]
    facts = np.finfo(dtype.numpy)
    own = [facts.smallest_normal, facts.max, np.inf, np.nan]
    centres = bits_of(reference_cast(np.concatenate([*ties, near_limits, own]), dtype))
    one, sign = centres.dtype.type(1), centres.dtype.type(1 << 8 * dtype.itemsize - 1)
    patterns = np.concatenate([centres - one, centres, centres + one])
    return np.concatenate([patterns, patterns ^ sign])


def _integer_boundaries(dtype: DType) -> Array:
    centres = {*LIMITS, 448, 464, 57344, 65504}
    for precision in (other.mantissa_bits + 1 for other in FLOATS):
        for length in range(precision + 1, 65):  # halfway between two floats: below an odd, an even and the next binade
            half = 1 << length - precision - 1
            centres |= {(1 << length - 1) + half, (1 << length - 1) + 3 * half, (1 << length) - half}
    limits = np.iinfo(dtype.numpy)
    near = {sign * centre + step for centre in centres for sign in (1, -1) for step in range(-2, 3)}
    return bits_of(np.array([value for value in near if limits.min <= value <= limits.max], dtype.numpy))


@functools.cache
def samples(dtype: DType, random_count: int) -> Array:
    """Returns the values to cast from a dtype. They are shuffled, so that a misplaced element shows."""
    random = np.random.default_rng(0)
    if dtype.kind == "complex":
        real = samples(dtype.part, random_count)
        imaginary = random.permutation(real)
        imaginary[::3] = 0
        parts = np.stack(
            [
                np.concatenate([real, [0, 0, -0.0]], dtype=real.dtype),
                np.concatenate([imaginary, [0, 1, -0.0]], dtype=real.dtype),
            ],
            axis=1,
        )
        return parts.reshape(-1).view(dtype.numpy)
    unsigned = dtype_of(f"uint{8 * dtype.itemsize}").numpy
    if dtype.itemsize <= 2:
        patterns = np.arange(2 if dtype.kind == "bool" else 1 << 8 * dtype.itemsize).astype(unsigned)
        patterns = np.tile(patterns, 64 if dtype.kind == "bool" else 1)
    else:
        boundaries = _float_boundaries(dtype) if dtype.kind == "float" else _integer_boundaries(dtype)
        arbitrary = np.frombuffer(random.bytes(random_count * dtype.itemsize), unsigned)
        ordinary = reference_cast(
            random.standard_normal(random_count) * 2 ** random.uniform(-30, 34, random_count), dtype
        )
        patterns = np.unique(np.concatenate([boundaries, arbitrary, bits_of(ordinary)]))
    return random.permutation(patterns).view(dtype.numpy)
