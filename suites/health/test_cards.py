"""The run also watches the cards while it lasts, and reads them once more at its end."""

import pytest
import torch

from ascendbench.errors import StackError
from ascendbench.health import Reading, Sensors, judge_reading
from ascendbench.testing import Device, Notes


@pytest.fixture(scope="module")
def reading(device: Device) -> Reading:
    if not device.supports("cann"):
        pytest.skip(f"{device.name} has no CANN")
    try:
        readings = Sensors().read(device.id)
    except StackError as error:
        pytest.skip(str(error))
    assert readings, "the driver does not list this device"
    return readings[0]


@pytest.mark.cann
@pytest.mark.parametrize("subject", ["health", "ecc", "temperature", "pcie"])
def test_reading(reading: Reading, notes: Notes, subject: str) -> None:
    """This is the driver's own word."""
    if subject in reading.unread:
        pytest.skip(f"{subject} cannot be read. {reading.unread[subject]}")
    if subject == "pcie":
        notes.fact("PCIe link", reading.pcie)
    for finding in judge_reading(reading):
        if finding.name == subject and finding.severity == "error":
            pytest.fail(str(finding))
        if finding.name == subject:
            notes.warn(str(finding))


def test_tensors_land_on_it(device: Device, notes: Notes) -> None:
    """A tensor that lands elsewhere points at torch_npu."""
    made = [torch.ones(2, device=device), torch.ones(2).to(device), device.empty(2, torch.float32).fill_(1)]
    assert [(tensor.device, tensor.tolist()) for tensor in made] == [(torch.device(device), [1, 1])] * 3
    try:
        kind = torch.device(device.process_index).type
    except RuntimeError:
        kind = "an error"
    notes.fact("a bare number as a device means", kind)
