"""A pytest plugin that records the host's work in each check, apart from the emulator's, which a card would do.

The checks work on the main thread, and the emulator on others. What the emulator does on the main thread is taken off.
Memory is what the process had at its start, and what it takes from `malloc` after that, at moments when the emulator
is not computing. The emulator maps the device's memory and pinned memory itself, so those do not count.
"""

import contextlib
import ctypes
import functools
import json
import os
import sys
import threading
import time
from collections.abc import Generator, Iterable, Iterator

import psutil
import pytest

FILE = "HOST_WORK_FILE"
"""The variable that names the file to which each process adds a line of JSON for each check."""


class _MallocInfo(ctypes.Structure):
    _fields_ = [(f"field{number}", ctypes.c_size_t) for number in range(10)]


def _allocated() -> int:
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = _MallocInfo
    info = mallinfo2()
    return int(info.field4 + info.field7)  # in mappings of their own, and in the heaps


class _Meter:
    def __init__(self) -> None:
        self._at_start = psutil.Process().memory_info().rss - _allocated()
        self._emulating: list[int] = []
        self._is_in_reference = False
        self._counted = 0.0
        self._reset()
        threading.Thread(target=self._watch_memory, daemon=True).start()

    def _reset(self) -> None:
        self._figures = {"seconds": 0.0, "once_seconds": 0.0, "bytes": 0.0, "once_bytes": 0.0}

    def _watch_memory(self) -> None:
        while True:
            time.sleep(0.01)
            key = "once_bytes" if self._is_in_reference else "bytes"
            if not self._emulating:
                allocated = self._at_start + _allocated()
                if not self._emulating and (key == "once_bytes" or not self._is_in_reference):
                    self._figures[key] = max(self._figures[key], allocated)

    @contextlib.contextmanager
    def emulating(self) -> Iterator[None]:
        thread, began = threading.get_ident(), time.thread_time()
        is_outermost = thread not in self._emulating
        self._emulating.append(thread)
        try:
            yield
        finally:
            self._emulating.remove(thread)
            if is_outermost and threading.current_thread() is threading.main_thread():
                self._figures["seconds"] -= time.thread_time() - began

    @contextlib.contextmanager
    def in_reference(self) -> Iterator[None]:
        """Counts the computing and the storing of a reference apart."""
        began, self._is_in_reference = time.thread_time(), True
        try:
            yield
        finally:
            self._is_in_reference, seconds = False, time.thread_time() - began
            self._figures["once_seconds"] += seconds
            self._figures["seconds"] -= seconds

    def write(self, name: str, markers: Iterable[str] = ()) -> None:
        """Records all work since the last line. So the first check also has the process's start."""
        now = time.thread_time()
        self._figures["seconds"] += now - self._counted
        line = {"name": name, "markers": list(markers), "rank": os.environ.get("RANK"), **self._figures}
        with open(os.environ[FILE], "a") as file:
            print(json.dumps(line), file=file)
        self._counted = now
        self._reset()


@functools.cache
def _meter() -> _Meter:
    from ascendbench.emulator.torch_ops import kernel, launcher
    from ascendbench.emulator.torch_ops.fused.kernel import FusedKernel
    from ascendbench.harness.checks import references

    meter = _Meter()
    meter.write("start")
    for owner, name in (
        (kernel.EmulatedKernel, "__call__"),
        (FusedKernel, "__call__"),
        (launcher, "run_on_stream_thread"),
    ):
        setattr(owner, name, meter.emulating()(getattr(owner, name)))
    # A reference stays on one thread here, so that its time can be told.
    replace = pytest.MonkeyPatch().setattr  # It refuses a name that is gone, which would give wrong figures.
    replace(references, "more_host_threads", meter.in_reference)
    replace(references, "_keep", meter.in_reference()(references._keep))
    return meter


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item: pytest.Item) -> Generator[None, object, object]:
    if "torch_npu" not in sys.modules:
        return (yield)
    meter = _meter()
    try:
        return (yield)
    finally:
        meter.write(item.nodeid, (marker.name for marker in item.iter_markers()))
