"""The assertions must accept a healthy device's results and refuse the rest."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ascendbench.testing import assert_close, assert_product, assert_same_bytes, random_bytes, random_tensor

FLOATS = [torch.float16, torch.bfloat16, torch.float32]


@given(st.integers(0, 999), st.integers(0, 7))
def test_any_flipped_bit_is_located(offset, bit):
    data = random_bytes(1000)
    flipped = data.clone()
    flipped[offset] ^= 1 << bit
    with pytest.raises(AssertionError, match=rf"1 of 1000 bytes.*offset {offset},.*bits {1 << bit:08b}"):
        assert_same_bytes(flipped, data)


def test_bytes_are_not_values():
    nan = torch.tensor(float("nan"))
    assert_same_bytes(nan, nan.clone())
    for other in (torch.tensor([-0.0]), torch.zeros(1, dtype=torch.int32), torch.zeros(1, 1)):
        with pytest.raises(AssertionError):
            assert_same_bytes(other, torch.zeros(1))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("error", [0.25, float("nan"), float("inf")])
def test_close(dtype, error):
    exact = random_tensor(3, 100, 512).double()
    result = exact.to(dtype)
    assert_close(result, exact)
    result[2, 70, 9] += error
    with pytest.raises(AssertionError, match=r"1 of 153600 values.*\[2, 70, 9\]"):
        assert_close(result, exact)


def test_close_on_scalars_and_empty_tensors():
    assert_close(torch.empty(0, 3), torch.empty(0, 3))
    with pytest.raises(AssertionError):
        assert_close(torch.tensor(1.0), torch.tensor(1.01))


@pytest.mark.parametrize("dtype", [*FLOATS, torch.int8])
def test_one_wrong_element_anywhere_in_a_large_product(dtype):
    a, b = random_tensor(8192, 512, dtype=dtype), random_tensor(512, 1024, dtype=dtype)
    result = (a.float() @ b.float()).to(torch.int32 if dtype == torch.int8 else dtype)
    assert_product(result, a, b)
    for row in (0, 4000, 8191):
        wrong = result.clone()
        wrong[row, 17] += 1 if dtype == torch.int8 else 23  # the size of a typical element
        with pytest.raises(AssertionError, match="1 of"):
            assert_product(wrong, a, b)


def test_float32_computed_in_tf32_is_refused():
    a, b = random_tensor(256, 256), random_tensor(256, 256)
    with pytest.raises(AssertionError):
        assert_product(a.half().float() @ b.half().float(), a, b)


def test_the_longest_sum_in_the_worst_order_is_accepted():
    a, b = random_tensor(4, 8192), random_tensor(8192, 1024)
    total = torch.zeros(4, 1024)
    for k in range(8192):
        total += a[:, k : k + 1] * b[k]
    assert_product(total, a, b)
