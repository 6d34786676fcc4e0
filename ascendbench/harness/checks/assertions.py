"""Assertions on what a device produced. All of the judging is done on the host."""

from collections.abc import Iterable, Iterator

import numpy as np
import torch

from ascendbench.harness.checks.context import CURRENT

# Of |expected| + the row's root mean square. The 16-bit ones are 8 roundings of the result. That of float32 allows for
# long sums in any order, and is still 4 times finer than TF32 and HF32.
TOLERANCES = {torch.float16: 2.0**-8, torch.bfloat16: 2.0**-5, torch.float32: 2.0**-13}
_REFERENCE_OPERATIONS = 1e9  # spent on exact rows of a product
_PIECE_ELEMENTS = 1 << 16
_DEPTH_BLOCK = 128

_Part = tuple[torch.Tensor, torch.Tensor, torch.Tensor]
"""Values, what they should be, and how far off each may be."""


def _bytes_of(tensor: torch.Tensor) -> torch.Tensor:
    host = tensor.detach().cpu().contiguous().reshape(-1)
    return host.as_strided(host.shape, (1,)).view(torch.uint8)


def _require_same_shape(actual: torch.Tensor, shape: tuple[int, ...]) -> None:
    if tuple(actual.shape) != shape:
        raise AssertionError(f"the shape is {tuple(actual.shape)}, and should be {shape}")


def _as_tensor(data: torch.Tensor | bytes | bytearray) -> torch.Tensor:
    return data if isinstance(data, torch.Tensor) else torch.from_numpy(np.frombuffer(data, np.uint8).copy())


def assert_same_bytes(actual: torch.Tensor | bytes | bytearray, expected: torch.Tensor | bytes | bytearray) -> None:
    """The same dtype, shape and bits, wherever the two are. Bytes count as a vector of uint8."""
    __tracebackhide__ = True
    actual, expected = _as_tensor(actual), _as_tensor(expected)
    if actual.dtype != expected.dtype:
        raise AssertionError(f"the dtype is {actual.dtype}, and should be {expected.dtype}")
    _require_same_shape(actual, tuple(expected.shape))
    got, wanted = _bytes_of(actual).numpy(), _bytes_of(expected).numpy()
    if not np.array_equal(got, wanted):
        wrong = got != wanted
        first = int(wrong.argmax())
        raise AssertionError(
            f"{np.count_nonzero(wrong)} of {got.size} bytes differ. The first, at offset {first}, is {got[first]:#04x} "
            f"and should be {wanted[first]:#04x} (bits {got[first] ^ wanted[first]:08b})."
        )


def _require_within(parts: Iterable[_Part], shape: tuple[int, ...], what: str) -> None:
    """`parts` are consecutive pieces of an array of that shape."""
    __tracebackhide__ = True
    seen, count, first = 0, 0, ""
    for got, expected, allowed in parts:
        wrong = ~(((got - expected).abs() <= allowed) | (got == expected))  # NaN is never right
        if not count and wrong.any():
            at = int(wrong.numpy().argmax())
            position = [int(index) for index in np.unravel_index(seen + at, shape)]
            value, wanted, limit = (float(tensor.reshape(-1)[at]) for tensor in (got, expected, allowed))
            first = f"The first, at {position}, is {value:.9g} and should be {wanted:.9g} within {limit:.3g}."
        seen, count = seen + wrong.numel(), count + int(wrong.count_nonzero())
    if count:
        raise AssertionError(f"{count} of {seen} {what} are wrong. {first}")


def _tolerance(dtype: torch.dtype, given: float | None = None) -> float:
    if dtype.is_complex:
        raise ValueError("compare complex tensors through torch.view_as_real")
    if given is None and dtype.is_floating_point and dtype not in TOLERANCES:
        raise ValueError(f"there is no default tolerance for {dtype}; pass tolerance=")
    return TOLERANCES.get(dtype, 0.0) if given is None else given


def _pieces(tensor: torch.Tensor) -> tuple[torch.Tensor, ...]:
    """Runs of rows that stay in the host's cache, so that a large tensor is never widened whole."""
    rows = tensor.flatten(0, -2) if tensor.dim() > 1 else tensor.reshape(1, tensor.numel())
    return torch.split(rows, max(1, _PIECE_ELEMENTS // max(1, rows.shape[1])))


def _compare(actual: torch.Tensor, expected: torch.Tensor, tolerance: float) -> Iterator[_Part]:
    for got, wanted in zip(_pieces(actual), _pieces(expected), strict=True):
        size = wanted.double().nan_to_num(0, 0, 0).abs()
        yield got.double(), wanted.double(), tolerance * (size + size.square().mean(-1, keepdim=True).sqrt())


def assert_close(actual: torch.Tensor, expected: torch.Tensor, *, tolerance: float | None = None) -> None:
    """`actual` is as near to `expected`, best a float64 result from the host, as its dtype can be asked to be."""
    __tracebackhide__ = True
    _require_same_shape(actual, tuple(expected.shape))
    parts = _compare(actual.detach().cpu(), expected.detach().cpu(), _tolerance(actual.dtype, tolerance))
    _require_within(parts, tuple(actual.shape), "values")


def _times(matrix: torch.Tensor, other: torch.Tensor) -> torch.Tensor:
    return torch.cat([rows.double() @ other for rows in _pieces(matrix)])


def assert_product(actual: torch.Tensor, a: torch.Tensor, b: torch.Tensor, *, scale: float = 1.0) -> None:
    """`actual` is `scale` times the product of two matrices.

    A large product is too much for the host. Then a random choice of rows is compared element by element, and every
    row by its sum under random signs (Freivalds' test), which any element that is far off spoils. Integers are exact.
    """
    __tracebackhide__ = True
    actual, a, b = (tensor.detach().cpu() for tensor in (actual, a, b))
    (height, depth), width = a.shape, b.shape[1]
    _require_same_shape(actual, (height, width))
    tolerance = _tolerance(actual.dtype)

    count = min(height, max(4, int(_REFERENCE_OPERATIONS / (2 * depth * width))))
    rows = torch.from_numpy(np.sort(CURRENT.random.choice(height, count, replace=False)))
    chosen = a[rows].double()
    blocks = zip(torch.split(chosen, _DEPTH_BLOCK, dim=1), torch.split(b, _DEPTH_BLOCK), strict=True)
    expected = torch.zeros(count, width, dtype=torch.float64)
    for left, right in blocks:
        expected.addmm_(left, right.double(), alpha=scale)
    what = "values" if count == height else f"values in {count} sampled rows"
    _require_within(_compare(actual[rows], expected, tolerance), (count, width), what)

    if count < height:
        signs = torch.from_numpy(CURRENT.random.choice([-1.0, 1.0], (width, 1)))
        # Rounding errors add up like a random walk. A row's size is taken from `a`, since `actual` is on trial.
        norms = torch.cat([piece.double().norm(dim=1, keepdim=True) for piece in _pieces(a)])
        allowed = tolerance / 2 * norms * expected.norm() / norms[rows].norm().clamp_min(1e-300)
        sums = (_times(actual, signs), scale * _times(a, _times(b, signs)), allowed)
        _require_within([sums], (height,), "row checksums")
