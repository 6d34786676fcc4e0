"""Registering and launching kernels."""

import ctypes
from collections.abc import Iterable
from typing import Any

from ascendbench.runtime import kernels
from ascendbench.runtime.buffers import DeviceBuffer
from ascendbench.runtime.pyasc.devices import stream_of
from ascendbench.runtime.pyasc.session import SESSION, number
from ascendbench.runtime.pyasc.types import Function, Kernel, Stream, UsageError


def register_device_binary_kernel(kernel_binary: bytes, core_type_id: int) -> Kernel:
    """Registers a binary on the current device. `core_type_id` comes from `magic_elf_value`."""
    if not len(kernel_binary):
        raise UsageError("the kernel binary is empty")
    return SESSION.keep(kernels.Binary(SESSION.device, kernel_binary, core_type_id))


def unregister_device_binary_kernel(kernel_handle: Kernel) -> None:
    """Waits for the binary's launches, and releases it with its functions."""
    SESSION.release(SESSION.get(kernels.Binary, kernel_handle, "a binary"))


def register_function(kernel_handle: Kernel, fn_name: str, mode: int) -> Function:
    """Registers the binary's kernel of that name, and returns the handle for `launch_kernel`."""
    return SESSION.keep(SESSION.get(kernels.Binary, kernel_handle, "a binary").function(fn_name, mode))


def _word(argument: Any, position: int) -> int:
    """Returns the 8 bytes that the argument fills. A scalar that has a width keeps its bits, in the low bytes."""
    data = kernels.scalar_bytes(argument)
    if data is not None:
        return int.from_bytes(data, "little")
    if isinstance(argument, float):
        raise UsageError(
            f"argument {position} is the float {argument}; give its width, as in ctypes.c_float({argument})"
        )
    if isinstance(argument, bool):
        return int(argument)
    return number(argument, f"argument {position}", -(2**63), 2**64 - 1) % 2**64


def launch_kernel(
    fn_handle: Function,
    block_num: int,
    args: Iterable[Any],
    num_args: int | None = None,
    sm_desc: int | ctypes.c_uint64 | None = None,
    stream_handle: Stream | None = None,
) -> None:
    """Queues a kernel for `block_num` blocks, by default on the current stream.

    Each argument fills 8 bytes, and is an address, an integer, or a ctypes or NumPy scalar. With `num_args`, zeros
    follow the arguments up to that count.
    """
    function = SESSION.get(kernels.Function, fn_handle, "a function")
    blocks = number(block_num, "block_num", 1, kernels.MAX_BLOCKS)
    words = [_word(argument, position) for position, argument in enumerate(args)]
    count = len(words) if num_args is None else number(num_args, "num_args", len(words), 2**16)
    descriptor = number(getattr(sm_desc, "value", sm_desc) or 0, "sm_desc", most=2**64 - 1)
    stream = stream_of(stream_handle)
    for word in words:
        if buffer := SESSION.find(DeviceBuffer, word):
            buffer._streams.add(stream)
    function._launch(stream, blocks, bytes((ctypes.c_uint64 * count)(*words)), descriptor)
