"""Between torch's tensors and NumPy's arrays, bit for bit. NumPy's own functions refuse bfloat16 and float8."""

from typing import TYPE_CHECKING, Any

import numpy as np

from ascendbench.dtypes.table import dtype_of

if TYPE_CHECKING:
    import torch


def to_array(tensor: "torch.Tensor") -> np.ndarray[Any, Any]:
    """Converts a tensor on any device to an array with the same bits. It shares the memory of a tensor on the host."""
    dtype = dtype_of(tensor.dtype)
    host = tensor.detach().cpu().resolve_conj().resolve_neg()
    if dtype.kind != "float":
        return host.numpy()
    return host.view(dtype_of(f"int{8 * dtype.itemsize}").torch).numpy().view(dtype.numpy)


def to_tensor(array: Any) -> "torch.Tensor":
    """Converts an array to a host tensor with the same bits.

    The two share memory where torch can: if the array is writable and aligned, and has no negative stride.
    """
    import torch

    array = np.asarray(array)
    dtype = dtype_of(array.dtype)
    odd_strides = any(stride < 0 or stride % dtype.itemsize for stride in array.strides)
    if odd_strides or not (array.flags.writeable and array.flags.aligned and array.dtype.isnative):
        array = array.astype(dtype.numpy, order="C")
    if dtype.kind != "float":
        return torch.from_numpy(array.view(dtype.numpy))
    return torch.from_numpy(array.view(f"i{dtype.itemsize}")).view(dtype.torch)
