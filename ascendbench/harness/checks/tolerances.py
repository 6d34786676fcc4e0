"""How far a computed value may be from the exact one.

A value may be off by the dtype's tolerance times the sum of its own size and a typical size. The typical size is needed
because the terms of a sum can cancel: a result near zero still carries the rounding errors of its large terms.
"""

import math

import torch

# Those of the 16-bit dtypes are 8 roundings of the result. The others are 2,048 roundings, which allows for long sums
# in any order. That of float32 is still 4 times finer than TF32 and HF32.
TOLERANCES = {torch.float16: 2.0**-8, torch.bfloat16: 2.0**-5, torch.float32: 2.0**-13, torch.float64: 2.0**-42}

# The chance, for a whole tensor, that values which are small through cancellation are taken for a group of their own.
_CHANCE = 1e-5
# What a float64 reference leaves of terms that cancel exactly, with room for long sums.
_RESIDUE = 2.0**-36
# Formulas such as GELU's 1 + erf(x) leave a few roundings of 1 in their smallest results: 2^-19 in float32.
_TAIL = 2.0**-6
_MASK_GAP = 256
_FEWEST_ROWS, _MOST_ROWS = 16, 256  # from which a column is known to be large
_LARGEST = 1e150  # its square is finite


def tolerance_of(dtype: torch.dtype, given: float | None = None) -> float:
    """Returns the relative tolerance: the given one, or else the dtype's, which is 0 for integers and bool."""
    if given is not None:
        if not 0 <= given < math.inf:
            raise ValueError(f"the tolerance must be a finite number of at least 0, and is {given}")
        return given
    if dtype.is_floating_point and dtype not in TOLERANCES:
        raise ValueError(f"there is no default tolerance for {dtype}; pass tolerance=")
    return TOLERANCES.get(dtype, 0.0)


def underflow_of(dtype: torch.dtype) -> float:
    """Returns the absolute error that results too small for the dtype may have."""
    if dtype == torch.float16:
        return 2.0**-23  # two steps between subnormal numbers, which float16 needs in ordinary use
    if dtype in TOLERANCES:
        return torch.finfo(dtype).tiny  # devices may flush the subnormal numbers of these dtypes to zero
    return 0.0


def _masks(rows: torch.Tensor) -> torch.Tensor:
    """Marks fill values such as -10000: three or more that are nearly equal, and far above the rest of their row."""
    largest = rows.gather(1, rows.abs().argmax(1, keepdim=True))
    alike = (rows - largest).abs() <= largest.abs() / 100
    rest = rows.abs().masked_fill(alike, 0).amax(1, keepdim=True)
    return alike & (alike.sum(1, keepdim=True) >= 3) & (largest.abs() > _MASK_GAP * rest.clamp_min(1))


def typical_sizes(rows: torch.Tensor, total_rows: int) -> torch.Tensor:
    """Returns, for each value of a float64 matrix, the root mean square of the values of its row that are like it.

    `total_rows` counts the rows of the whole tensor, since more rows give chance more tries.
    """
    rows = rows.nan_to_num(0, 0, 0).clamp(-_LARGEST, _LARGEST)
    sizes = rows.abs()
    # Much larger values lend a size of at most 1, so a mask or an outlier cannot lend its own.
    modest = sizes.amax(1, keepdim=True).clamp_max(1)
    counted = (sizes > _RESIDUE * modest) & ~_masks(rows)
    count = counted.sum(1, keepdim=True)
    last = (count - 1).clamp_min(0)
    ascending = sizes.masked_fill(~counted, math.inf).sort(1).values.contiguous()

    # Cancellation spreads values evenly around zero. Among n values of size s, the chance that k of them are below x
    # is at most (e * n * x / (k * s)) ** k. So the k-th smallest value sets a ceiling on s. Values above that ceiling
    # have another origin, and say nothing of the errors of those k.
    k = torch.arange(1, rows.shape[1] + 1, dtype=torch.float64)
    ceilings = ascending * (last + 1) * (math.e / k * (total_rows / _CHANCE) ** (1 / k))
    ceilings = ceilings.flip(1).cummin(1).values.flip(1)
    highest = (torch.searchsorted(ascending, ceilings, right=True) - 1).minimum(last)
    by_rank = (ascending.square().cumsum(1) / k).sqrt().gather(1, highest)

    # Zeros take the size of the smallest values that count.
    typical = by_rank.gather(1, torch.searchsorted(ascending, sizes.contiguous()).minimum(last))
    upper_quartile = ascending.gather(1, (last * 3 + 1) // 4)
    typical = typical.maximum(_TAIL * upper_quartile.clamp_max(1))
    # A row of zeros and one other value, however often that occurs, has no typical size.
    return torch.where(ascending[:, :1] < ascending.gather(1, last), typical, modest)


def large_columns(matrix: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """Finds the columns that are outliers in most rows. Returns their numbers, and their values' typical sizes.

    Such a column has large terms, so a value of it that cancels is still judged by the column, and not by its row.
    """
    height = len(matrix)
    if height < _FEWEST_ROWS:
        return torch.empty(0, dtype=torch.int64), torch.empty(height, 0, dtype=torch.float64)
    sample = matrix[:: math.ceil(height / _MOST_ROWS)].double().nan_to_num(0, 0, 0)
    ratios = sample.abs() / typical_sizes(sample, height).amin(1, keepdim=True).clamp_min(1 / _LARGEST)
    lower_quartile = ratios.kthvalue(len(sample) // 4, dim=0).values  # about 0.3 in an ordinary column
    columns = (lower_quartile > 4).nonzero()[:, 0]
    if not len(columns):
        return columns, torch.empty(height, 0, dtype=torch.float64)
    # Down a column too, masks are left out, and so are values too far above to have cancelled to this one.
    return columns, typical_sizes(matrix[:, columns].double().T.contiguous(), len(columns)).T
