"""A tensor as CANN's DataFlow sends it: a RuntimeTensorDesc of 1024 bytes, and then the elements in row-major order."""

import math
import struct
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ascendbench.dataflow.descriptors import carried
from ascendbench.dtypes import DType, from_code, to_array, to_tensor

if TYPE_CHECKING:
    import torch

MAX_RANK = 32
# address, offset, dtype, rank and shape, the same for the original, format, sub-format, size, reserved
HEADER = struct.Struct("<Qqq33q33qqqQ448x")
_FORMAT_ND = 2


class MessageFormatError(ValueError):
    """Bytes are not a valid tensor message, or a tensor has too many dimensions for one."""


def pack_header(dtype: DType, shape: Sequence[int]) -> bytes:
    """Returns the 1024-byte header of a tensor with this dtype and shape."""
    if len(shape) > MAX_RANK:
        raise MessageFormatError(f"a tensor has {len(shape)} dimensions, and a message holds {MAX_RANK}")
    extents = [len(shape), *shape, *[0] * (MAX_RANK - len(shape))]
    return HEADER.pack(0, 0, dtype.ge, *extents, *extents, _FORMAT_ND, 0, math.prod(shape) * dtype.itemsize)


def unpack_header(header: Any) -> tuple[DType, tuple[int, ...], int]:
    """Returns a header's dtype, shape and number of data bytes, or raises `MessageFormatError`."""
    if len(header) != HEADER.size:
        raise MessageFormatError(f"a message's header has {len(header)} bytes, and not {HEADER.size}")
    _, _, code, rank, *rest = HEADER.unpack(header)
    shape, size = tuple(rest[:rank]), rest[-1]
    if not 0 <= rank <= MAX_RANK or min(shape, default=0) < 0:
        raise MessageFormatError(f"a message's shape has the rank {rank}, or a negative extent")
    try:
        dtype = carried(from_code("ge", code))
    except ValueError as error:
        raise MessageFormatError(str(error)) from None
    if size != math.prod(shape) * dtype.itemsize or math.prod(filter(None, shape)) >= 2**59:
        raise MessageFormatError(f"a message's size, {size} bytes, is not that of {dtype} of shape {list(shape)}")
    return dtype, shape, size


def encode_tensor(tensor: "torch.Tensor") -> tuple[bytes, memoryview]:
    """Returns a tensor as a message: the 1024-byte header, and the data in row-major order.

    For a contiguous tensor on the host, the data is that tensor's own memory and not a copy.
    """
    header = pack_header(carried(tensor.dtype), tensor.shape)
    return header, np.ascontiguousarray(to_array(tensor)).reshape(-1).view(np.uint8).data


def decode_tensor(message: Any, data: Any = None) -> "torch.Tensor":
    """Returns the host tensor that a message holds, or raises `MessageFormatError`.

    Give the header and the data, or both joined in one buffer. The tensor shares the data's memory if that is writable,
    and is a copy otherwise.
    """
    header = memoryview(message).cast("B")
    if data is None:
        header, body = header[: HEADER.size], header[HEADER.size :]
    else:
        body = memoryview(data)
    dtype, shape, size = unpack_header(header)
    if body.nbytes != size:
        raise MessageFormatError(f"a message has {body.nbytes} bytes of data, and its header says {size}")
    return to_tensor(np.frombuffer(body if size else bytearray(), dtype.numpy)).reshape(shape)
