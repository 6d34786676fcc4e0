"""CANN's functions in one calling style, whichever way they are reached: ctypes, pyACL or the rt layer alone.

They keep their C names. Outputs are returned and not passed, handles are ints with 0 for NULL, and text is `str`.
"""

import ctypes
import functools
import importlib
import importlib.util
from collections.abc import Callable
from typing import Any

from ascendbench.cann.binding import Cann
from ascendbench.cann.install import find_install
from ascendbench.cann.prototypes import ctype, prototypes
from ascendbench.cann.status import CannError
from ascendbench.cann.struct_calls import STRUCT_CALLS
from ascendbench.errors import StackError

Call = Callable[..., Any]


class Calls:
    """Calls CANN through ctypes. `calls.aclrtMalloc(size, policy)` returns the address, or raises `CannError`."""

    def __init__(self, cann: Cann) -> None:
        self.cann = cann
        self.unchecked: Callable[[str], Call] = functools.cache(self._unchecked)
        """A function without outputs, which returns its status. For where a microsecond counts."""

    def __getattr__(self, name: str) -> Call:
        if name not in prototypes():
            raise AttributeError(name)
        function = self._checked(name)
        setattr(self, name, function)
        return function

    def error(self, name: str, status: int) -> CannError:
        """Makes the error for a call that has just failed on this thread."""
        return self.cann.error(name, status)

    def demand(self, name: str, *arguments: Any, failure: Any = 0) -> Any:
        """Calls a function that has no status, and that tells of failure by a result of NULL, "" or `failure`."""
        result = getattr(self, name)(*arguments)
        if result in (None, "", failure):
            raise self.error(name, 0)
        return result

    def _unchecked(self, name: str) -> Call:
        return self.cann.unchecked(name)

    def _checked(self, name: str) -> Call:
        function, prototype = getattr(self.cann, name), prototypes()[name]
        if name in STRUCT_CALLS:
            return functools.partial(STRUCT_CALLS[name], function)
        places = {
            place: ctype(kind.removesuffix("*"))
            for place, kind in enumerate(prototype.arguments)
            if kind.endswith("*") and kind != "char*"
        }

        def call(*inputs: Any) -> Any:
            arguments: list[Any] = [
                each.encode(errors="surrogateescape") if isinstance(each, str) else each for each in inputs
            ]
            for place, kind in places.items():
                arguments.insert(place, kind())
            result = function(*arguments)
            if places:
                values = tuple(arguments[place].value or 0 for place in places)
                return values if len(values) > 1 else values[0]
            return result.decode(errors="replace") if isinstance(result, bytes) else result

        return call


# What pyACL is known to offer. It takes the C function's inputs in order, and returns its outputs and then its status.
_PYACL_NAMES = {
    "aclInit": "init",
    "aclFinalize": "finalize",
    "aclrtGetSocName": "get_soc_name",
    "aclrtGetRunMode": "rt.get_run_mode",
    "aclrtGetDeviceCount": "rt.get_device_count",
    "aclrtSetDevice": "rt.set_device",
    "aclrtGetDevice": "rt.get_device",
    "aclrtResetDevice": "rt.reset_device",
    "aclrtCreateContext": "rt.create_context",
    "aclrtDestroyContext": "rt.destroy_context",
    "aclrtGetCurrentContext": "rt.get_context",
    "aclrtSetCurrentContext": "rt.set_context",
    "aclrtMalloc": "rt.malloc",
    "aclrtMallocHost": "rt.malloc_host",
    "aclrtFree": "rt.free",
    "aclrtFreeHost": "rt.free_host",
    "aclrtMemcpy": "rt.memcpy",
    "aclrtMemcpyAsync": "rt.memcpy_async",
    "aclrtMemset": "rt.memset",
    "aclrtMemsetAsync": "rt.memset_async",
    "aclrtGetMemInfo": "rt.get_mem_info",
    "aclrtCreateStream": "rt.create_stream",
    "aclrtDestroyStream": "rt.destroy_stream",
    "aclrtSynchronizeStream": "rt.synchronize_stream",
    "aclrtStreamWaitEvent": "rt.stream_wait_event",
    "aclrtCreateEvent": "rt.create_event",
    "aclrtDestroyEvent": "rt.destroy_event",
    "aclrtRecordEvent": "rt.record_event",
    "aclrtSynchronizeEvent": "rt.synchronize_event",
    "aclrtQueryEventStatus": "rt.query_event_status",
    "aclrtEventElapsedTime": "rt.event_elapsed_time",
    "aclCreateDataBuffer": "create_data_buffer",
    "aclDestroyDataBuffer": "destroy_data_buffer",
    "aclGetDataBufferAddr": "get_data_buffer_addr",
    "aclCreateTensorDesc": "create_tensor_desc",
    "aclDestroyTensorDesc": "destroy_tensor_desc",
    "aclGetTensorDescNumDims": "get_tensor_desc_num_dims",
    "aclGetTensorDescDimV2": "get_tensor_desc_dim_v2",
    "aclmdlLoadFromFile": "mdl.load_from_file",
    "aclmdlUnload": "mdl.unload",
    "aclmdlCreateDesc": "mdl.create_desc",
    "aclmdlGetDesc": "mdl.get_desc",
    "aclmdlDestroyDesc": "mdl.destroy_desc",
    "aclmdlGetNumInputs": "mdl.get_num_inputs",
    "aclmdlGetNumOutputs": "mdl.get_num_outputs",
    "aclmdlGetInputSizeByIndex": "mdl.get_input_size_by_index",
    "aclmdlGetOutputSizeByIndex": "mdl.get_output_size_by_index",
    "aclmdlGetInputFormat": "mdl.get_input_format",
    "aclmdlGetOutputFormat": "mdl.get_output_format",
    "aclmdlGetInputDataType": "mdl.get_input_data_type",
    "aclmdlGetOutputDataType": "mdl.get_output_data_type",
    "aclmdlGetOutputNameByIndex": "mdl.get_output_name_by_index",
    "aclmdlGetInputDims": "mdl.get_input_dims",
    "aclmdlGetOutputDims": "mdl.get_output_dims",
    "aclmdlGetCurOutputDims": "mdl.get_cur_output_dims",
    "aclmdlCreateDataset": "mdl.create_dataset",
    "aclmdlDestroyDataset": "mdl.destroy_dataset",
    "aclmdlAddDatasetBuffer": "mdl.add_dataset_buffer",
    "aclmdlSetDatasetTensorDesc": "mdl.set_dataset_tensor_desc",
    "aclmdlGetDatasetTensorDesc": "mdl.get_dataset_tensor_desc",
    "aclmdlExecute": "mdl.execute",
    "aclmdlExecuteAsync": "mdl.execute_async",
    "aclmdlGetDynamicBatch": "mdl.get_dynamic_batch",
    "aclmdlGetDynamicHW": "mdl.get_dynamic_hw",
    "aclmdlGetInputDynamicGearCount": "mdl.get_input_dynamic_gear_count",
    "aclmdlGetInputDynamicDims": "mdl.get_input_dynamic_dims",
    "aclmdlSetDynamicBatchSize": "mdl.set_dynamic_batch_size",
    "aclmdlSetDynamicHWSize": "mdl.set_dynamic_hw_size",
    "aclmdlSetInputDynamicDims": "mdl.set_input_dynamic_dims",
}


def has_pyacl() -> bool:
    """Tells whether CANN's Python module `acl` is installed. Some of CANN's packages come without it."""
    return any(find_install().home.glob("python/site-packages/acl[./]*")) or importlib.util.find_spec("acl") is not None


def _import_pyacl(cann: Cann) -> Any:
    fix = f"Run `source {cann.install.set_env}`: pyACL comes with CANN, and not from PyPI."
    try:
        module = importlib.import_module("acl")
    except Exception as error:
        raise StackError(f"pyACL does not import: {error}.", fix) from error
    if not hasattr(module, "rt"):
        where = getattr(module, "__file__", None) or "a folder named acl"
        raise StackError(f"`import acl` gives {where}, which is not CANN's pyACL.", f"Remove it. {fix}")
    return module


class PyAclCalls(Calls):
    """Calls CANN through its `acl` module. What that lacks goes through ctypes, with the same handles."""

    def __init__(self, cann: Cann) -> None:
        super().__init__(cann)
        self._module = _import_pyacl(cann)

    def _unchecked(self, name: str) -> Call:
        if name not in _PYACL_NAMES:
            return super()._unchecked(name)
        try:
            function: Call = functools.reduce(getattr, _PYACL_NAMES[name].split("."), self._module)
        except AttributeError as error:
            raise StackError(f"pyACL has no acl.{_PYACL_NAMES[name]}.", "It needs a newer CANN.") from error
        return function

    def _checked(self, name: str) -> Call:
        if name not in _PYACL_NAMES:
            return super()._checked(name)
        function = self.unchecked(name)
        if prototypes()[name].result != "status":
            return function

        def call(*inputs: Any) -> Any:
            result = function(*(each for each in inputs if each is not None))  # it takes no None for NULL
            *values, status = result if isinstance(result, tuple) else (result,)
            if status:
                raise self.error(name, status)
            return tuple(values) if len(values) > 1 else values[0] if values else None

        return call


_RT_NAMES = {
    "aclrtGetDeviceCount": "rtGetDeviceCount",
    "aclrtSetDevice": "rtSetDevice",
    "aclrtResetDevice": "rtDeviceReset",
    "aclrtSynchronizeDevice": "rtDeviceSynchronize",
    "aclrtGetCurrentContext": "rtCtxGetCurrent",
    "aclrtSetCurrentContext": "rtCtxSetCurrent",
    "aclrtDestroyStream": "rtStreamDestroy",
    "aclrtSynchronizeStream": "rtStreamSynchronize",
    "aclrtSynchronizeStreamWithTimeout": "rtStreamSynchronizeWithTimeout",
    "aclrtFree": "rtFree",
    "aclrtMemcpy": "rtMemcpy",
}


class RtCalls(Calls):
    """Calls libruntime.so alone, which is all that the simulator replaces. These ACL functions only forward to it."""

    def aclrtCreateStream(self) -> int:
        """Creates a stream of the highest priority."""
        return self.aclrtCreateStreamWithConfig(0, 0)

    def aclrtCreateStreamWithConfig(self, priority: int, flags: int) -> int:
        """Creates a stream of that priority. The flags are not used."""
        return int(self.rtStreamCreate(priority))

    def aclrtGetSocName(self) -> str:
        """Returns the SoC's name, such as Ascend910B3."""
        name = ctypes.create_string_buffer(128)
        self.rtGetSocVersion(name, len(name))
        return name.value.decode(errors="replace")

    def error(self, name: str, status: int) -> CannError:
        """Makes the error under the name of the rt function that was really called."""
        return super().error(_RT_NAMES.get(name, name), status)

    def _unchecked(self, name: str) -> Call:
        return super()._unchecked(_RT_NAMES.get(name, name))

    def _checked(self, name: str) -> Call:
        return super()._checked(_RT_NAMES.get(name, name))
