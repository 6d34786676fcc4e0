"""The oracle against exact rational arithmetic, and against gfloat."""

import itertools
import math
from fractions import Fraction

import gfloat
import gfloat.formats
import ml_dtypes
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from ascendbench.dtypes import DTYPES, dtype_of, reference_cast
from suites.dtypes.samples import samples

REAL = [dtype for dtype in DTYPES if dtype.kind != "complex"]
GFLOAT = {"float8_e4m3fn": "ocp_e4m3", "float8_e5m2": "ocp_e5m2", "float16": "binary16", "bfloat16": "bfloat16"}
GFLOAT |= {"float32": "binary32"}
pytestmark = pytest.mark.filterwarnings("ignore:invalid value")


def exactly(value, target, saturate):
    """`value` is a Python number."""
    if target.kind == "bool":
        return value != 0
    if target.is_integer:
        limits = np.iinfo(target.numpy)
        if value != value or (abs(value) == math.inf and not saturate):
            return 0
        if saturate:
            return int(min(max(value, limits.min), limits.max))
        return (int(value) - limits.min) % 2**limits.bits + limits.min
    facts = ml_dtypes.finfo(target.numpy)
    if value != value or not value:
        return float(value)
    size = math.inf
    if abs(value) < math.inf:
        exact = abs(Fraction(value))
        exponent = exact.numerator.bit_length() - exact.denominator.bit_length()  # the denominator is a power of two
        step = Fraction(2) ** (max(exponent, facts.minexp) - facts.nmant)
        size = round(exact / step) * step  # ties to even
    if size > float(facts.max):
        size = float(facts.max) if saturate else math.nan if target.name.endswith("fn") else math.inf
    return math.copysign(size, value)


def plain(array):
    return (array.astype(np.float64) if dtype_of(array.dtype).kind == "float" else array).tolist()


def assert_exact(values, target, saturate):
    expected = [repr(exactly(value, target, saturate)) for value in plain(values)]
    assert list(map(repr, plain(reference_cast(values, target, saturate=saturate)))) == expected, (target, saturate)


@pytest.mark.parametrize("count", [300, pytest.param(None, marks=pytest.mark.acceptance)])
@pytest.mark.parametrize("source", REAL, ids=str)
def test_the_suites_values_against_fractions(source, count):
    for target, saturate in itertools.product(REAL, (False, True)):
        assert_exact(samples(source, 500)[:count], target, saturate)


@settings(max_examples=300)
@given(st.floats() | st.integers(-(2**63), 2**64 - 1), st.sampled_from(REAL), st.booleans())
def test_any_number_against_fractions(value, target, saturate):
    assert_exact(np.array([value]), target, saturate)


@pytest.mark.parametrize("saturate", [False, True])
@pytest.mark.parametrize("target", GFLOAT)
def test_against_gfloat(target, saturate):
    form = getattr(gfloat.formats, f"format_info_{GFLOAT[target]}")
    for source in ("float64", "float32", "float16", "bfloat16"):
        values = samples(dtype_of(source), 5000)
        with np.errstate(all="ignore"):
            expected = gfloat.round_ndarray(form, values.astype(np.float64), sat=saturate)
        got = reference_cast(values, target, saturate=saturate).astype(np.float64)
        np.testing.assert_array_equal(got, expected)
        assert (np.signbit(got) == np.signbit(expected))[expected == expected].all()


def test_it_rounds_once_where_torch_rounds_twice():
    value = 1 + 2**-11 + 2**-30
    assert reference_cast(value, "float16") == 1.0009765625 != torch.tensor(value, dtype=torch.float64).half().item()


def test_complex_numbers_shapes_and_byte_order():
    values = np.array([[0, 2.5j], [-1.5 + 1j, 1e300]])
    assert reference_cast(values.T, "bool").tolist() == [[False, True], [True, True]]
    assert reference_cast(values, torch.int8, saturate=True).tolist() == [[0, 0], [-1, 127]]
    assert reference_cast(values, np.complex64).tolist() == [[0, 2.5j], [-1.5 + 1j, math.inf]]
    assert reference_cast(np.array([3], ">i2"), "complex128").tolist() == [3]
    assert [reference_cast(np.zeros(shape), "bfloat16").shape for shape in [(), (0, 3)]] == [(), (0, 3)]
