"""The vendor's rule for the accuracy of an operator: the Chinese edition of CANN's open standard."""

from typing import NamedTuple

import torch


class Bound(NamedTuple):
    """Nearly all values must be within `absolute + relative * abs(expected)`, and all within `largest` or 32 ULP."""

    relative: float
    absolute: float
    largest: float


BOUNDS = {
    torch.float16: Bound(2.0**-9, 2.0**-9, 0.1),
    torch.bfloat16: Bound(2.0**-6, 2.0**-6, 1.0),
    torch.float32: Bound(2.0**-10, 2.0**-16, 0.01),
}
_MAX_SHARE_OUTSIDE = 0.01
_MAX_ULPS = 32
# The standard has no rule for integers. A value near a half may round either way, since it may pass through float16.
# The 310P's kernel rounds the scale to float16, which moves 127 by up to 2^-4, and then the product, by up to 2^-5.
_ROUNDING_TO_INTEGER = 0.5 + 2.0**-4 + 2.0**-5


def absolute_errors(actual: torch.Tensor, expected: torch.Tensor) -> torch.Tensor:
    """Gives the distances in float64. An infinity or a NaN is at 0 from its like, and infinitely far from all else."""
    actual, expected = actual.double(), expected.double()
    is_same = (actual == expected) | (actual.isnan() & expected.isnan())
    return (actual - expected).abs().nan_to_num(torch.inf, torch.inf).masked_fill(is_same, 0)


def _describe(wrong: torch.Tensor, actual: torch.Tensor, expected: torch.Tensor, how: str) -> str | None:
    if not wrong.any():
        return None
    worst = absolute_errors(actual, expected).masked_fill(~wrong, -1).argmax()
    place = [int(index) for index in torch.unravel_index(worst, actual.shape)]
    return (
        f"{int(wrong.sum())} of {wrong.numel()} values are {how}. The worst, at {place}, "
        f"is {actual.flatten()[worst].item():.6g} and should be {expected.flatten()[worst].item():.6g}."
    )


def describe_inaccuracy(actual: torch.Tensor, expected: torch.Tensor) -> str | None:
    """Says how a result breaks the rule, or gives None if it keeps it. Both tensors are on the host.

    The rule applies where `expected` is float64. A result that is expected in any other dtype must be exact.
    """
    if actual.shape != expected.shape:
        return f"the shape is {tuple(actual.shape)}, and should be {tuple(expected.shape)}."
    if expected.dtype != torch.float64:
        return _describe((actual != expected) & ~(actual.isnan() & expected.isnan()), actual, expected, "wrong")
    errors = absolute_errors(actual, expected)
    if not actual.is_floating_point():
        return _describe(errors > _ROUNDING_TO_INTEGER, actual, expected, "rounded wrongly")

    bound, sizes = BOUNDS[actual.dtype], expected.abs().nan_to_num(0, 0)
    outside = errors > bound.absolute + bound.relative * sizes
    if outside.sum() > _MAX_SHARE_OUTSIDE * outside.numel():
        return _describe(outside, actual, expected, "beyond the vendor's tolerance, which allows that of 1%")
    ulps = torch.finfo(actual.dtype).eps * sizes.log2().floor().exp2()
    too_far = errors > (_MAX_ULPS * ulps).clamp_min(bound.largest)
    return _describe(too_far, actual, expected, "beyond the vendor's largest error")
