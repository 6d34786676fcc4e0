import pickle
import sys

import numpy as np
import onnx
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from product import command

from ascendbench.dtypes import DTYPES, DTypeError, dtype_of, from_code, to_array, to_tensor


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_each_identity_leads_back(dtype):
    names = [dtype, dtype.name.upper(), dtype.torch, dtype.numpy, dtype.numpy.type, pickle.loads(pickle.dumps(dtype))]
    assert {*map(dtype_of, names), from_code("acl", dtype.acl), from_code("onnx", dtype.onnx)} == {dtype}
    assert dtype.itemsize == dtype.numpy.itemsize == dtype.torch.itemsize
    assert onnx.helper.tensor_dtype_to_np_dtype(dtype.onnx) == dtype.numpy
    if dtype.kind == "float":
        assert 2.0**-dtype.mantissa_bits == torch.finfo(dtype.torch).eps


@pytest.mark.parametrize(
    ("attempt", "message"),
    [
        (lambda: dtype_of("complex64").hccl, "HCCL has no complex64"),
        (lambda: dtype_of("bf16"), "no dtype 'bf16'; choose from bool"),
        (lambda: dtype_of(np.dtype("U3")), "no dtype"),
        (lambda: from_code("acl", 5), "ACL's dtype 5"),
        (lambda: from_code("hccl", None), "HCCL's dtype None"),
        (lambda: from_code("cuda", 0), "not 'cuda'"),
    ],
)
def test_what_does_not_exist(attempt, message):
    with pytest.raises(DTypeError, match=message):
        attempt()


def test_it_needs_no_torch():
    code = "import sys, ascendbench.dtypes as d; d.reference_cast([1.0], 'bfloat16'); print('torch' in sys.modules)"
    assert command(sys.executable, "-c", code).stdout == "False\n"


VIEWS = [
    lambda a: a,
    lambda a: a.T,
    lambda a: a[::-1, 1:],
    lambda a: a[1, 1, ...],
    lambda a: a[:0],
    lambda a: a[:, ::2],
]


@given(st.sampled_from(DTYPES), st.binary(min_size=96, max_size=96), st.sampled_from(VIEWS))
def test_arrays_and_tensors_keep_every_bit(dtype, data, view):
    data = bytes(byte & 1 for byte in data) if dtype.kind == "bool" else data
    for source in (data, bytearray(data)):
        array = view(np.frombuffer(source, dtype.numpy)[:6].reshape(2, 3))
        tensor = to_tensor(array)
        back = to_array(tensor)
        assert (tensor.dtype, back.dtype, back.shape, back.tobytes()) == (
            dtype.torch,
            array.dtype,
            array.shape,
            array.tobytes(),
        )


def test_values_survive():
    assert to_array(torch.tensor([1.5], dtype=torch.bfloat16, requires_grad=True)).tolist() == [1.5]
    assert to_array(torch.tensor([1j]).conj()).tolist() == [-1j]
    assert to_tensor(np.array([258], ">i4")).tolist() == [258]


def test_ml_dtypes_is_imported_only_for_the_dtypes_that_need_it():
    """Its import takes most of a second, in each of a run's processes."""
    code = (
        "import sys, numpy, ascendbench.dtypes as d; d.dtype_of(numpy.float16).numpy; print('ml_dtypes' in sys.modules)"
    )
    assert command(sys.executable, "-c", code).stdout == "False\n"
