"""The C functions that take structs or arrays, given the form that they have in pyACL: dicts and lists."""

from collections.abc import Callable
from ctypes import byref, c_int64
from typing import Any

from ascendbench.cann import structs

_Function = Callable[..., Any]


def dims_as_dict(dims: structs.aclmdlIODims) -> dict[str, Any]:
    """Converts a tensor's name and shape to the dict that pyACL gives for them."""
    return {"name": dims.name.decode(errors="replace"), "dimCount": dims.dimCount, "dims": dims.dims[: dims.dimCount]}


def _get_dims(function: _Function, desc: int, index: int) -> dict[str, Any]:
    dims = structs.aclmdlIODims()
    function(desc, index, byref(dims))
    return dims_as_dict(dims)


def _get_range(function: _Function, desc: int, index: int) -> dict[str, Any]:
    found = structs.aclmdlIODimsRange()
    function(desc, index, byref(found))
    return {"range": [list(pair) for pair in found.range[: found.rangeCount]]}


def _get_batches(function: _Function, desc: int) -> dict[str, Any]:
    gears = structs.aclmdlBatch()
    function(desc, byref(gears))
    return {"batch": gears.batch[: gears.batchCount]}


def _get_image_sizes(function: _Function, desc: int, index: int) -> dict[str, Any]:
    gears = structs.aclmdlHW()
    function(desc, index, byref(gears))
    return {"hw": [list(pair) for pair in gears.hw[: gears.hwCount]]}


def _get_dims_gears(function: _Function, desc: int, index: int, count: int) -> list[dict[str, Any]]:
    function(desc, index, gears := (structs.aclmdlIODims * count)(), count)
    return [dims_as_dict(gear) for gear in gears]


def _set_dims_gear(function: _Function, model: int, dataset: int, index: int, dims: dict[str, Any]) -> None:
    function(model, dataset, index, byref(structs.aclmdlIODims(b"", dims["dimCount"], tuple(dims["dims"]))))


def _create_tensor_desc(function: _Function, dtype: int, dims: list[int], format: int) -> Any:
    return function(dtype, len(dims), (c_int64 * len(dims))(*dims), format)


STRUCT_CALLS: dict[str, _Function] = {
    **dict.fromkeys(("aclmdlGetInputDims", "aclmdlGetOutputDims", "aclmdlGetCurOutputDims"), _get_dims),
    "aclmdlGetInputDimsRange": _get_range,
    "aclmdlGetDynamicBatch": _get_batches,
    "aclmdlGetDynamicHW": _get_image_sizes,
    "aclmdlGetInputDynamicDims": _get_dims_gears,
    "aclmdlSetInputDynamicDims": _set_dims_gear,
    "aclCreateTensorDesc": _create_tensor_desc,
}
