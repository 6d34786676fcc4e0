"""Putting a weight in the format FRACTAL_NZ, in which the cube units read it fastest."""

import contextlib
import warnings
from collections.abc import Iterator
from typing import Any

import pytest
import torch

from .fused.entry import npu

_FRACTAL_NZ = 29


def _is_nz(tensor: torch.Tensor) -> bool:
    return bool(npu.get_npu_format(tensor) == _FRACTAL_NZ)


@contextlib.contextmanager
def nz_allowed(device: str) -> Iterator[None]:
    """Allows private formats inside. torch_npu does not tell whether they were allowed before, so a cast is tried."""
    config: Any = torch.get_device_module("npu").config
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        was_allowed = _is_nz(npu.npu_format_cast(torch.zeros(16, 16).half().to(device), _FRACTAL_NZ))
    config.allow_internal_format = True
    try:
        yield
    finally:
        config.allow_internal_format = was_allowed


def to_nz(tensor: torch.Tensor) -> torch.Tensor:
    """Gives a copy in FRACTAL_NZ. Skips the check if torch_npu keeps the plain format, which would test nothing."""
    result: torch.Tensor = npu.npu_format_cast(tensor, _FRACTAL_NZ)
    if not _is_nz(result):
        pytest.skip("torch_npu does not put this weight in FRACTAL_NZ")
    return result
