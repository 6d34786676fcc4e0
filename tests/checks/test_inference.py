"""An offline model beside torch_npu, and the private names that a compiled stage needs."""

import torch

from ascendbench.backends import ipc, private
from ascendbench.inference import AclInference
from suites.inference.engines import assert_accurate, case, offline_model


def test_torch_tensors_stay_on_the_device(device):
    inputs, expected = case("linear", 4)
    strided = torch.from_numpy(inputs).t().contiguous().to(device).t()
    on_device, on_host = torch.empty(4, 64, device=device), torch.empty(4, 64)
    with AclInference(offline_model("linear", "float32"), device.process_index) as session:
        session(strided, out=on_device)
        session(torch.from_numpy(inputs), out=on_host)
    assert_accurate((on_device + 1).cpu().numpy(), expected + 1, "float32")  # torch_npu still has its context
    assert_accurate(on_host.numpy(), expected, "float32")


def test_the_private_names_that_stages_need(device):
    """Each call raises `MissingPrivateName`, with the name, if an upgrade has removed it."""
    tensor = torch.arange(4, dtype=torch.uint8).to(device)
    storage = private.npu_storage_at(tensor.data_ptr(), tensor.device, 4)
    unused = private.storage_use_count(storage)
    view = ipc.view_of(storage, torch.uint8, [4])
    assert (view.tolist(), private.storage_use_count(storage)) == ([0, 1, 2, 3], unused + 1)
