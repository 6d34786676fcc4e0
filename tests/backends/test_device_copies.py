import copy
import pickle

import pytest
import torch

from ascendbench.backends.device import Device
from ascendbench.backends.registry import all_backends


@pytest.mark.parametrize("backend", all_backends(), ids=lambda backend: backend.name)
@pytest.mark.parametrize("copied", [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))])
def test_a_device_can_be_copied_and_pickled(backend, copied):
    device = Device(5, "Ascend910B3", 1, backend)
    device.busy, device.cache_bytes = True, 64
    module = torch.nn.Identity()
    module.device = device
    for twin in (copied(device), copied(module).device):
        assert (type(twin), str(twin), vars(twin)) == (Device, str(device), vars(device))
        assert twin.backend is backend
