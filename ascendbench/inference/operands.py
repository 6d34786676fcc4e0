"""What a caller may give a model: NumPy arrays, device arrays and torch tensors."""

import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from ascendbench.backends.registry import backend_of
from ascendbench.dtypes import DType, dtype_of, to_array
from ascendbench.inference.description import NodeType, Shape
from ascendbench.runtime import DeviceBuffer

Array = np.ndarray[Any, Any]


class DeviceArray:
    """An array in device memory: a shape and a dtype for the start of a `DeviceBuffer`.

    `AclInference` takes it as an input or an output, and returns it for `on_device=True`. It owns the buffer, so close
    it or use it in a `with` block.
    """

    def __init__(self, buffer: DeviceBuffer, shape: Sequence[int], dtype: Any) -> None:
        self.buffer, self.shape, self.dtype = buffer, tuple(shape), dtype_of(dtype).numpy
        self.nbytes = math.prod(self.shape) * self.dtype.itemsize
        if min(self.shape, default=0) < 0 or self.nbytes > buffer.nbytes:
            raise ValueError(f"{self.dtype} of shape {self.shape} does not fit in a buffer of {buffer.nbytes} bytes")

    def numpy(self) -> Array:
        """Copies the data to a new array on the host."""
        array = np.empty(self.shape, self.dtype)
        self.buffer.read_into(array)
        return array

    def close(self) -> None:
        """Frees the buffer. Closing twice is harmless."""
        self.buffer.close()

    def __enter__(self) -> "DeviceArray":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Operand(NamedTuple):
    """The memory of one input or output, whatever kind of array the caller gave."""

    address: int
    nbytes: int
    capacity: int
    shape: Shape
    on_device: bool
    owner: Any
    """The array or tensor itself, which keeps the memory alive."""


def _short_name(node: NodeType, names: Iterable[str]) -> str | None:
    """Finds the name that the graph gave an output. CANN puts `node:index:` before it."""
    return next((name for name in names if node.name.endswith(f":{name}")), None)


def in_order(values: Any, nodes: Sequence[NodeType], what: str) -> Sequence[Any]:
    """Returns one value for each node, from a single value, a sequence, or a mapping by name."""
    if isinstance(values, Mapping):
        keys = [node.name if node.name in values else _short_name(node, values) for node in nodes]
        if set(keys) != set(values):
            raise ValueError(f"the model's {what}s are {[node.name for node in nodes]}, not {list(values)}")
        return [values[key] for key in keys]
    listed = list(values) if isinstance(values, list | tuple) else [values]
    if len(listed) != len(nodes):
        raise ValueError(f"the model's {what}s are {[node.name for node in nodes]}, and {len(listed)} were given")
    return listed


def _check(
    subject: str, found: Any, dtype: DType, device: int | None = None, expected_device: int | None = None
) -> None:
    if found != dtype.numpy:
        raise TypeError(f"{subject} is {found}, and must be {dtype}")
    if device != expected_device:
        raise ValueError(f"{subject} is on device {device}, and the model is on device {expected_device}")


def operand(value: Any, node: NodeType, dtype: DType, device: int, is_output: bool = False) -> Operand:
    """Checks a caller's value against the model's input or output, and returns where its memory is."""
    torch = sys.modules.get("torch")
    subject = f"the {'output' if is_output else 'input'} {node.name}"
    if torch and isinstance(value, torch.Tensor):
        backend = backend_of(value.device)
        if backend.uses_cann:
            _check(subject, dtype_of(value.dtype).numpy, dtype, value.device.index, device)
            if is_output and not value.is_contiguous():
                raise ValueError(f"{subject} must be contiguous")
            value = value.contiguous()
            backend.finish_stream(device)  # the model runs on no stream of torch's
            return Operand(value.data_ptr(), value.nbytes, value.nbytes, tuple(value.shape), True, value)
        if value.is_cpu:
            value = to_array(value)
    if isinstance(value, DeviceArray):
        _check(subject, value.dtype, dtype, value.buffer._scope.index, device)
        return Operand(value.buffer.address, value.nbytes, value.buffer.nbytes, value.shape, True, value)
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"{subject} must be a NumPy array, a DeviceArray or a tensor, not {type(value).__name__}")
    _check(subject, value.dtype, dtype)
    if is_output and not (value.flags.c_contiguous and value.flags.writeable):
        raise ValueError(f"{subject} must be writable and C-contiguous")
    return host_operand(np.asarray(value, order="C"))


def host_operand(array: Array) -> Operand:
    """Returns where the memory of a C-contiguous array is."""
    return Operand(array.ctypes.data, array.nbytes, array.nbytes, array.shape, False, array)
