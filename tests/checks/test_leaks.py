"""The built-in check for leaks, while each call of a torch module keeps memory."""

import contextlib
import itertools

import pytest
import torch

from ascendbench.errors import StackError
from suites.inference import test_endurance


@contextlib.contextmanager
def keeping(allocate):
    kept, calls = [], itertools.count()
    hook = torch.nn.modules.module.register_module_forward_hook(lambda *_: kept.append(allocate(next(calls))))
    with hook:
        yield


@pytest.fixture(autouse=True)
def _short_windows(monkeypatch):
    monkeypatch.setattr(test_endurance, "CALLS", 100)


def test_a_leak_on_the_host_into_memory_that_malloc_has_kept(device):
    freed = [b"x" * (100 << 10) for _ in range(1000)]
    del freed
    with (
        keeping(lambda call: b"x" * ((100 << 10) + call)),
        pytest.raises(StackError, match="of host memory"),
    ):
        test_endurance.test_no_leak(device, "torch")


def test_a_leak_on_the_device(device):
    with keeping(lambda _: device.empty(32 << 10)), pytest.raises(pytest.fail.Exception, match="of device memory"):
        test_endurance.test_no_leak(device, "torch")


def test_a_pool_that_grows_once_is_no_leak(device):
    with keeping(lambda call: (device.empty(20 << 20), b"x" * (call << 18)) if call == 99 else None):
        test_endurance.test_no_leak(device, "torch")
