"""Emulated device memory, seen as CPU tensors."""

import ctypes
from typing import NamedTuple

import torch

from ascendbench.dtypes import from_code

_MAX_RANK = 16


class Span(NamedTuple):
    """The place of a tensor. As on hardware, queued work holds only addresses and keeps no tensor alive."""

    address: int
    dtype: torch.dtype
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @classmethod
    def of(cls, tensor: torch.Tensor) -> "Span":
        """Gives the place of `tensor`."""
        return cls(tensor.data_ptr(), tensor.dtype, tuple(tensor.shape), tensor.stride())

    def view(self) -> torch.Tensor:
        """Gives a CPU tensor over that memory, without a copy."""
        if 0 in self.shape:
            return torch.empty(self.shape, dtype=self.dtype, device="cpu")
        elements = 1 + sum((extent - 1) * stride for extent, stride in zip(self.shape, self.strides, strict=True))
        memory = (ctypes.c_char * (elements * self.dtype.itemsize)).from_address(self.address)
        return torch.frombuffer(memory, dtype=self.dtype).as_strided(self.shape, self.strides)


class CTensor(ctypes.Structure):
    """The struct `Tensor` of emulator.h."""

    _fields_ = (
        ("data", ctypes.c_uint64),
        ("dtype", ctypes.c_int64),
        ("rank", ctypes.c_int64),
        ("shape", ctypes.c_int64 * _MAX_RANK),
        ("strides", ctypes.c_int64 * _MAX_RANK),
    )

    def view(self) -> torch.Tensor:
        """Gives a CPU tensor over the memory that the struct describes, without a copy."""
        shape, strides = tuple(self.shape[: self.rank]), tuple(self.strides[: self.rank])
        return Span(self.data, from_code("acl", self.dtype).torch, shape, strides).view()
