"""One check for each way of ending, short of breaking down."""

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
