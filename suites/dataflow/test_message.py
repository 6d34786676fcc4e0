"""The tensor message."""

import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ascendbench.dataflow import decode_tensor, encode_tensor
from ascendbench.dtypes import DTYPES, DType
from ascendbench.testing import Device, assert_same_bytes, by_level, property_settings, random_tensor

pytestmark = pytest.mark.software
CARRIED = [dtype for dtype in DTYPES if dtype.kind != "complex" and not dtype.name.startswith("float8")]


def test_round_trip(device: Device) -> None:
    """A tensor packed into a message and unpacked.

    A changed tensor points at how torch_npu copies a strided one to the host.
    """
    dtypes = st.sampled_from([dtype for dtype in CARRIED if device.supports(dtype.name)])

    @property_settings(by_level(quick=40, standard=500))
    @given(dtypes, st.lists(st.integers(0, 5), max_size=4), st.booleans())
    def comes_back(dtype: DType, shape: list[int], reversed_axes: bool) -> None:
        tensor = random_tensor(max(1, math.prod(shape)), dtype=dtype.torch)[: math.prod(shape)].reshape(shape)
        axes = list(range(len(shape)))[:: -1 if reversed_axes else 1]

        header, data = encode_tensor(tensor.to(device).permute(axes))

        assert_same_bytes(decode_tensor(header + data), tensor.permute(axes))

    comes_back()
