"""Every private name of torch and torch_npu that the emulator uses. An upgrade of either may remove one."""

import functools
import sys
from typing import Any

import torch

from ascendbench.errors import StackError

_NAMES = (
    "torch._C._dispatch_has_kernel_for_dispatch_key",
    "torch._C._dispatch_get_registrations_for_dispatch_key",
    "torch.ops.aten.add.out._schema",
    "torch_npu._C._npu_getCurrentRawStream",
    "torch_npu._C._tensor_construct_from_storage",
)


def require_private_names() -> None:
    """Raises one StackError that lists the private names which this torch or torch_npu lacks."""
    missing = []
    for name in _NAMES:
        package, *attributes = name.split(".")
        try:
            functools.reduce(getattr, attributes, sys.modules[package])
        except AttributeError:
            missing.append(name)
    if missing:
        raise StackError(
            f"The emulator needs {', '.join(missing)}, which torch {torch.__version__} and its torch_npu do not have.",
            "Upgrade ascendbench, or install an older torch and torch_npu. Runs on hardware do not need the emulator.",
        )


def has_kernel(operator_name: str, dispatch_key: str) -> bool:
    """Tells whether an operator, such as `aten::add.Tensor`, has a kernel of its own for the key."""
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(operator_name, dispatch_key))


def operators_with_kernel(dispatch_key: str) -> list[str]:
    """Lists the operators that have a kernel for the key."""
    return list(torch._C._dispatch_get_registrations_for_dispatch_key(dispatch_key))


def out_arguments(operator: Any) -> set[str]:
    """Gives the names of the arguments that an operator writes its results to."""
    return {argument.name for argument in operator._schema.arguments if argument.is_out}


def whole_storage(tensor: torch.Tensor) -> torch.Tensor:
    """Gives all of a device tensor's storage, with the shape and dtype that its private format was laid out for."""
    whole: torch.Tensor = sys.modules["torch_npu"]._C._tensor_construct_from_storage(tensor.untyped_storage())
    return whole


def drained_stream(device_index: int) -> int:
    """Gives the handle of the device's current stream, after torch_npu has handed all its queued tasks to CANN."""
    return int(sys.modules["torch_npu"]._C._npu_getCurrentRawStream(device_index))
