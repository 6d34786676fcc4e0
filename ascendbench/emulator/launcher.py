"""Putting Python work on an emulated stream, in order with torch_npu's copies and events."""

import ctypes
import gc
import itertools
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any

import torch

from ascendbench.cann import Cann, CannError
from ascendbench.emulator.conversions import Core, convert
from ascendbench.emulator.memory_views import CTensor

_Operator = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_uint64, ctypes.c_bool, ctypes.c_int32)
_Conversion = ctypes.CFUNCTYPE(
    ctypes.c_int32, ctypes.POINTER(CTensor), ctypes.POINTER(CTensor), ctypes.c_bool, ctypes.c_int32
)
_Work = Callable[[Core], object]


def _guarded(work: Callable[[], object]) -> int:
    """Runs on a stream's thread. Collecting garbage there could free a tensor, and so wait for the allocator's lock,
    whose holder may be waiting for this stream."""
    collecting = gc.isenabled()
    gc.disable()
    try:
        work()
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        if collecting:
            gc.enable()
    return 0


class Launcher:
    def __init__(self, settings: Mapping[str, str]) -> None:
        self._settings = settings
        self._cann = Cann()
        self._npu: Any = sys.modules["torch_npu"]._C
        self._tokens = itertools.count()
        self._queued: dict[int, _Work] = {}
        self._captured: dict[int, _Work] = {}  # kept, since a graph runs them again
        self._callbacks = (_Operator(self._run_operator), _Conversion(self._run_conversion))
        library = self._cann.library("acl_rt")
        library.ascendbenchEmulatorSetKernels(*self._callbacks)
        self._launch = library.ascendbenchEmulatorLaunch
        self._launch.argtypes = (ctypes.c_void_p, ctypes.c_uint64, ctypes.c_double)

    def _run_operator(self, token: int, saturates: bool, device: int) -> int:
        work = self._captured.get(token) or self._queued.pop(token)
        return _guarded(lambda: work(Core(device, saturates)))

    def _run_conversion(self, to: Any, source: Any, saturates: bool, device: int) -> int:
        core = Core(device, saturates)
        return _guarded(lambda: convert(to.contents.view(), source.contents.view(), core, self._settings))

    def launch(self, device: torch.device, work: _Work, modelled_seconds: float) -> None:
        with torch.get_device_module("npu").device(device):
            # Asking for the raw stream drains torch_npu's task queue, which puts this work after all earlier work.
            stream = self._npu._npu_getCurrentRawStream(device.index)
            token = next(self._tokens)
            table = self._captured if self._npu._npu_isCurrentStreamCapturing() else self._queued
            table[token] = work
            if status := self._launch(stream, token, modelled_seconds):
                del table[token]
                raise CannError("launching an operator", status, (self._cann.aclGetRecentErrMsg() or b"").decode())
