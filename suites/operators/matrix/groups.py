"""Which operators each check of the matrix sweeps. The names are those of OpInfo, and this file does not import it."""

import zlib

_LAYERS = """
    avg_pool2d batch_norm conv1d conv2d cross_entropy embedding gelu group_norm layer_norm max_pool2d mse_loss
    pad.constant relu rms_norm scaled_dot_product_attention silu
"""
_ELEMENTWISE = """
    abs add clamp cos div.no_rounding_mode eq exp gt log maximum mul neg pow reciprocal rsqrt sigmoid sin sqrt sub tanh
    where
"""
_OTHERS = """
    amax argmax cat cumsum gather index_put index_select log_softmax masked_fill mean repeat_interleave scatter_add
    softmax sort stack sum topk tril var
"""

COMMON = {
    "products": ["mm", "bmm", "addmm", "baddbmm", "matmul", "nn.functional.linear"],
    "elementwise": _ELEMENTWISE.split(),
    "layers": [*(f"nn.functional.{name}" for name in _LAYERS.split()), *_OTHERS.split()],
}
"""The operators that most models use. The level `standard` sweeps these."""

RARE = [f"rare{number}" for number in range(1, 5)]
"""The level `full` adds all other operators. They are split, so that a run that is stopped keeps some of them."""


def group_of(operator: str) -> str:
    """Gives an operator's group. It stays the same when torch adds other operators."""
    rare = RARE[zlib.crc32(operator.encode()) % len(RARE)]
    return next((group for group, names in COMMON.items() if operator in names), rare)
