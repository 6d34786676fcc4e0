"""The assertions must accept a healthy device's results and refuse the rest."""

import math

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.nn import functional

from ascendbench.harness.checks.tolerances import TOLERANCES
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
    a, b = random_tensor(2100, 512, dtype=dtype), random_tensor(512, 512, dtype=dtype)
    result = (a.float() @ b.float()).to(torch.int32 if dtype == torch.int8 else dtype)
    assert_product(result, a, b)
    for row in (0, 2099):
        wrong = result.clone()
        wrong[row, 17] += 1 if dtype == torch.int8 else 23  # the size of a typical element
        with pytest.raises(AssertionError, match="1 of"):
            assert_product(wrong, a, b)


def test_float32_computed_in_tf32_is_refused():
    a, b = random_tensor(256, 256), random_tensor(256, 256)
    with pytest.raises(AssertionError):
        assert_product(a.half().float() @ b.half().float(), a, b)


def test_the_longest_sum_in_the_worst_order_is_accepted():
    a, b = random_tensor(4, 8192), random_tensor(8192, 256)
    total = torch.zeros(4, 256)
    for k in range(8192):
        total += a[:, k : k + 1] * b[k]
    assert_product(total, a, b)
    assert_close(total, a.double() @ b.double())


def normal(seed, *shape):
    return torch.randn(shape, dtype=torch.float64, generator=torch.Generator().manual_seed(seed))


def refused(assertion, *arguments, match=None, **options):
    with pytest.raises(AssertionError, match=match):
        assertion(*arguments, **options)


seeds, floats = st.integers(0, 2**32), st.sampled_from(FLOATS)


@given(seeds, floats, st.sampled_from([8, 64, 1000]), st.floats(0, 0.5), st.floats(4, 36), st.booleans())
def test_large_values_do_not_hide_an_error_in_the_rest(seed, dtype, width, share, exponent, alike):
    exact = normal(seed, 4, width)
    large = min(10**exponent, torch.finfo(dtype).max / 2)
    count = max(1, int(share * width))
    exact[:, -count:] = -large if alike else large * (1 + torch.rand(4, count))
    result = exact.to(dtype)
    assert_close(result, exact)
    result[seed % 4, seed % (width - count)] += 16 * TOLERANCES[dtype]
    refused(assert_close, result, exact, match="^1 of")


@pytest.mark.parametrize("mask", [-1e4, -1e9, torch.finfo(torch.float32).min, -math.inf])
def test_every_score_under_a_causal_mask_counts(mask):
    hidden = torch.ones(64, 64).triu(1).bool()
    for exact in (
        normal(0, 64, 64) + torch.zeros(64, 64).masked_fill(hidden, mask),
        hidden.double().masked_fill(hidden, mask),
    ):
        assert_close(exact.float(), exact)
        refused(assert_close, exact.float() + 0.01 * ~hidden, exact, match=f"^{64 * 65 // 2} of")


@pytest.mark.parametrize(
    "exact",
    [
        [1e6, 1],
        [1e3, 1, 2, 3],
        [1e30, 0, 0, 0],
        [1e300, 1e300, 1e300, 1],
        [2.0**n for n in range(100, 9, -1)] + [1, 2, 3, 2, 1],
    ],
)
def test_the_last_value_is_not_hidden(exact):
    exact = torch.tensor(exact, dtype=torch.float64)
    result = exact.clone()
    result[-1] += 0.25
    refused(assert_close, result, exact, tolerance=2.0**-13, match="^1 of")


AFTER_A_PRODUCT = {
    "nothing": lambda x: x,
    "relu": torch.relu,
    "sparse relu": lambda x: torch.relu(x) * (torch.arange(x.shape[1]) % 8 == 0),
    "gelu": functional.gelu,
    "softmax": lambda x: x.softmax(-1),
    "centred": lambda x: x - x.mean(-1, keepdim=True),
}


@given(seeds, floats, st.sampled_from([32, 64, 500]), st.sampled_from(list(AFTER_A_PRODUCT)))
def test_honest_results_with_rounded_steps_pass(seed, dtype, width, name):
    a, b = normal(seed, 32, 64).to(dtype), (normal(seed + 1, 64, width) / 8).to(dtype)
    operator = AFTER_A_PRODUCT[name]
    assert_close(operator((a.float() @ b.float()).to(dtype)), operator(a.double() @ b.double()), dtype=dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_honest_tails_and_exact_cancellation_pass(dtype):
    wide = (8 * normal(0, 64, 512)).to(dtype)
    for operator in (functional.gelu, functional.silu, lambda x: x.softmax(-1), lambda x: x.log_softmax(-1)):
        assert_close(operator(wide.float()).to(dtype), operator(wide.double()))
    assert_close(wide[:, :2].float().log_softmax(-1).to(dtype), wide[:, :2].double().log_softmax(-1))
    q = torch.linalg.qr(normal(1, 64, 64)).Q
    for identity in (torch.eye(64), q.T @ q):
        assert_close(q.to(dtype).T @ q.to(dtype), identity)


@pytest.mark.parametrize(("count", "factor"), [(1, 1e4), (32, 1e3), (32, 1e12)])
def test_large_columns_may_cancel_and_hide_no_error_in_the_others(count, factor):
    a, b = normal(0, 3000, 256).float(), normal(1, 256, 64).float() / 16
    b[:, :count] *= factor
    result, exact = a @ b, a.double() @ b.double()
    assert_close(result, exact)
    result[5, 40] += 0.01
    refused(assert_close, result, exact, match=r"^1 of .* at \[5, 40]")


@pytest.mark.parametrize("width", [2, 3, 8])
def test_cancellation_in_many_short_rows_passes(width):
    a, b = normal(0, 30000, 64).float(), normal(1, 64, width).float()
    assert_close(a @ b, a.double() @ b.double())


@settings(max_examples=40)
@given(st.integers(-(2**63), 2**63 - 2))
def test_integers_are_exact_at_any_size(number):
    assert_close(torch.tensor([number]), torch.tensor([number]))
    refused(
        assert_close,
        torch.tensor([number + 1]),
        torch.tensor([number]),
        match=f"is {number + 1} and should be {number}",
    )
    unsigned = torch.tensor([number % 2**64], dtype=torch.uint64)
    as_float = torch.tensor([float(number)], dtype=torch.float64)
    for other, equal in ((unsigned, number >= 0), (as_float, float(number) == number)):
        if equal:
            assert_close(torch.tensor([number]), other)
        else:
            refused(assert_close, torch.tensor([number]), other)


def test_bool_fractions_and_special_values():
    refused(assert_close, torch.tensor([True, False]), torch.tensor([True, True]))
    refused(assert_close, torch.tensor([2]), torch.tensor([2.0000001], dtype=torch.float64))
    values = [math.nan, math.inf, -math.inf, 0.0, 1e308]
    for tolerance in (None, 0):
        for i, got in enumerate(values):
            for j, wanted in enumerate(values):
                pair = [torch.tensor([value, 1.0], dtype=torch.float64) for value in (got, wanted)]
                if i == j:
                    assert_close(*pair, tolerance=tolerance)
                else:
                    refused(assert_close, *pair, tolerance=tolerance)


def test_the_dtype_that_is_due():
    a, b = normal(0, 16, 16), normal(1, 16, 16)
    assert_close(a @ b, (b.T @ a.T).T, dtype=torch.float64)
    assert_product(a @ b, a, b, dtype=torch.float64)
    refused(assert_close, (a @ b).float().double(), a @ b)
    refused(assert_close, a.bfloat16(), a, dtype=torch.float32, match="should be torch.float32")
    refused(assert_product, (a @ b).bfloat16(), a, b, dtype=torch.float32, match="should be torch.float32")


@pytest.fixture(params=["all rows", "checksums"], scope="module")
def either_method(request):
    """With no budget, four rows are sampled and the rest are left to the checksums, as in a large product."""
    with pytest.MonkeyPatch.context() as patch:
        if request.param == "checksums":
            patch.setattr("ascendbench.harness.checks.assertions._REFERENCE_OPERATIONS", 0)
        yield


@settings(max_examples=40)
@given(seeds, floats, st.sampled_from(["row", "column", "both", "neither"]), st.booleans())
def test_a_huge_row_or_column_does_not_hide_an_error_in_a_product(either_method, seed, dtype, huge, positive):
    a, b = normal(seed, 60, 32) / 8, normal(seed + 1, 32, 48)
    if positive:
        a, b = a.abs(), b.abs()
    factor = 40 if dtype == torch.float16 else 1e12
    a[0] *= factor if huge in ("row", "both") else 1
    b[:, 0] *= factor if huge in ("column", "both") else 1
    a, b = a.to(dtype), b.to(dtype)
    result = (0.5 * a.float() @ b.float()).to(dtype)
    assert_product(result, a, b, scale=0.5)
    result[1 + seed % 59, 1 + seed % 47] += 32 * TOLERANCES[dtype]
    refused(assert_product, result, a, b, scale=0.5, match="^1 of")


@settings(max_examples=40)
@given(seeds, st.sampled_from([3, 28, 30]), st.integers(0, 62))
def test_integer_products_are_exact(either_method, seed, bits, bit):
    generator = torch.Generator().manual_seed(seed)
    a, b = (torch.randint(-(2**bits), 2**bits, shape, generator=generator) for shape in [(20, 7), (7, 9)])
    result = a @ b
    assert_product(result, a, b)
    result[seed % 20, seed % 9] ^= 1 << bit
    refused(assert_product, result, a, b, match=rf"^1 of .* at \[{seed % 20}\b")


@pytest.mark.parametrize("special", [math.nan, math.inf])
def test_special_values_in_a_product(either_method, special):
    a, b = normal(0, 40, 8).float(), normal(1, 8, 8).float()
    result = a @ b
    result[7, 3] = special
    refused(assert_product, result, a, b)
    b[0, 0] = special
    result = a @ b
    assert_product(result, a, b)
    result[7, 3] += 1
    refused(assert_product, result, a, b, match="^1 of")
