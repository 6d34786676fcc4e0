"""One check for each way of ending, short of breaking down."""

import io
import os
import pathlib
import signal
import sys
import threading
import time
import unittest

import numpy as np
import psutil
import pytest
import torch


def test_passes(device, measure):
    x = torch.ones(8, device=device)
    measure(lambda: x + x, items=8)
    assert x.device.type == "npu"
    assert torch.npu.device_count() == 1


def test_wrong_on_one(device, measure):
    """Suspect the <b>widget</b>."""
    x = torch.ones(8, device=device)
    measure(lambda: x + x)
    assert device.id != 1, "错误 <script>alert(1)</script> [red]\x1b[2J\udc80"


def test_wrong_everywhere(device):
    raise AssertionError


def test_has_a_bug(device):
    {}["key"]


def test_skips(device):
    pytest.skip("no widget")


@pytest.mark.xfail(reason="known")
def test_expected_failure(device):
    raise AssertionError


@pytest.fixture
def bad_teardown():
    yield
    raise OSError("untidy")


def test_teardown(device, bad_teardown):
    pass


@pytest.mark.parametrize("attempt", [1, 2])
def test_falls_back(device, attempt):
    torch.frexp(torch.ones(4, device=device))


def test_pair(device_pair):
    assert [torch.ones(1, device=each).device.index for each in device_pair] == [each.id for each in device_pair]


def test_all(devices):
    assert [device.id for device in devices] == [0, 1]


def test_no_device():
    print("from the worker")


@pytest.mark.parametrize("device", ["their own"])
def test_own_parameter(device):
    assert device == "their own"


class TestGroup:
    @pytest.mark.parametrize("text", ["a-b"])
    def test_method(self, text, device):
        pass


def test_together(device):
    pathlib.Path(f"here-{device.id}").touch()
    while not pathlib.Path(f"here-{1 - device.id}").exists():
        time.sleep(0.01)


@pytest.mark.exclusive
@pytest.mark.parametrize("round", range(2))
def test_alone(device, round):
    pathlib.Path("mine").mkdir()
    time.sleep(0.2)
    pathlib.Path("mine").rmdir()


def test_numpy_values(device, notes, measure):
    notes.chart(np.str_("loss"), np.float64(1), np.float32(2))
    notes.fact(device, np.int64(3))
    notes.memory_tested(np.int64(2 << 30))
    measure.record(np.str_("rate"), np.float32(2), "x", better="higher", method=device, samples=np.arange(1, 4))


@pytest.mark.xfail(reason="known")
def test_lone_expected_failure(device):
    assert device.id == 1


def test_one_subtest_skips(device, measure, subtests):
    with subtests.test():
        pytest.skip("not this part")
    measure.record("rate", 1, "x", better="higher", method="mine")


def test_one_subtest_fails(device, subtests):
    with subtests.test():
        assert device.id == 0


@pytest.mark.parametrize("second", ["b-c", "c"])
@pytest.mark.parametrize("first", ["a", "a-b"])
def test_equal_ids(first, second):
    pass


@pytest.mark.parametrize("text", ["device:7"])
def test_parameter_like_a_device(device, text):
    pass


def test_typo_on_one(device):
    if device.id == 0:
        device.nmae  # noqa: B018


def test_host_memory(device):
    if device.id == 0:
        torch.empty(1 << 50)


def test_device_memory(device):
    if device.id == 0:
        device.empty(1 << 40)


def die(number):
    os.kill(os.getpid(), number)


def test_helper_is_killed(device, spawn):
    if device.id == 0:
        spawn(die, signal.SIGKILL).result()


def test_threads(device):
    for work in (lambda: 1 / 0, lambda: device.id == 0 or pytest.fail("wrong in a thread")):
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()


def be_wrong():
    sys.stderr = io.StringIO()  # the test of this run looks for stray tracebacks
    raise AssertionError("nobody asked")


def test_helper_is_not_asked(spawn):
    process = psutil.Process(spawn(be_wrong).pid)
    process.wait(30)


def test_returns(device):
    return False


@pytest.fixture
def verified(device):
    yield
    assert device.id == 1


@pytest.mark.xfail
def test_xfail_in_teardown(verified):
    pass


def test_xfail_in_a_subtest(device, subtests):
    with subtests.test():
        if device.id == 0:
            pytest.xfail("known")


@pytest.mark.usefixtures("device")
class TestOfUnittest(unittest.TestCase):
    def test_it(self):
        pass


class TestWithConstructor:
    def __init__(self):
        pass


def test_is_killed(device):
    if device.id == 0:
        die(signal.SIGKILL)


def test_exits(device):
    if device.id == 0:
        os._exit(0)


def test_ends_pytest(device):
    if device.id == 0:
        pytest.exit("no data for this shard", returncode=0)


def test_breaks_the_harness(device, request):
    if device.id == 0:
        request.config.pluginmanager.register(Saboteur())


class Saboteur:
    def pytest_runtest_logfinish(self):
        raise LookupError("outside any test")
