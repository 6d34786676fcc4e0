"""torch_npu on the emulator. All of these must pass."""

import pytest
import torch
import torch.nn.functional as F

from ascendbench.testing import assert_product, random_tensor


def gradient(a, b):
    a = a.clone().requires_grad_()
    (a @ b).tanh().sum().backward()
    return a.grad


CASES = {
    "elementwise": lambda a, b: torch.where(a > 0, a + b, 0.5 * b),
    "promotion": lambda a, b: (a.int() + 1, a.int() + 1.0, a.int() + torch.tensor(2)),
    "in_place": lambda a, b: a.clone().fill_(3).mul_(b).t().add_(a),
    "out_is_resized": lambda a, b: torch.mm(a, b, out=a.new_empty(0)),
    "casts": lambda a, b: (a.half(), a.bfloat16().float(), (a * 100).to(torch.int16)),
    "strided_copies": lambda a, b: (a.t().contiguous(), b[::2, 1:].clone(), a[0].expand(3, 16).contiguous()),
    "reductions": lambda a, b: (a.sum().item(), *b.max(0), *a.sort()),
    "data_dependent": lambda a, b: (a[a > 0], b.relu().nonzero(), torch.equal(a, b), torch.equal(a, a)),
    "host_indices": lambda a, b: a[[1, 5]],
    "lists": lambda a, b: torch.cat([a, b[:0], b]),
    "factories": lambda a, b: torch.arange(5, device=a.device) + torch.ones(5, device=a.device),
    "layers": lambda a, b: F.layer_norm(F.linear(a, b, b[0]).relu(), (16,)).softmax(-1),
    "autograd": gradient,
}


@pytest.mark.parametrize("case", CASES)
def test_same_as_the_cpu(device, case):
    a, b = random_tensor(16, 16), random_tensor(16, 16)
    torch.testing.assert_close(CASES[case](a.to(device), b.to(device)), CASES[case](a, b), check_device=False)


def test_half_products_round_once(device):
    a, b = random_tensor(64, 512, dtype=torch.float16), random_tensor(512, 64, dtype=torch.float16)
    assert torch.equal((a.to(device) @ b.to(device)).cpu(), (a.float() @ b.float()).half())


def test_int8_product(device):
    a, b = random_tensor(32, 64, dtype=torch.int8), random_tensor(64, 48, dtype=torch.int8)
    multiply, scale = device.int8_product(a.to(device), b.to(device))
    assert_product(multiply(), a, b, scale=scale)


def test_random_numbers_follow_the_seed(device):
    def draw():
        torch.manual_seed(1)
        return torch.randn(8, device=device).cpu()

    assert torch.equal(draw(), draw())
    assert draw().std() > 0


def test_mistakes_are_errors(device):
    a = torch.ones(2, 3, device=device)
    with pytest.raises(RuntimeError, match="same device"):
        a + torch.ones(2, 3)
    with pytest.raises(RuntimeError, match="cannot be multiplied"):
        a @ a
    with pytest.raises(torch.OutOfMemoryError):
        device.empty(2 * device.memory()[1])


def test_work_is_really_queued(device):
    """Behind a gate nothing has happened yet, so a missing synchronise reads stale data."""
    source, host = torch.ones(4, device=device), device.pinned(torch.zeros(4))
    result, seen = source * 2, []
    device.synchronize()

    def enqueue():
        host.copy_(result.mul_(2), non_blocking=True)
        seen.append(host.sum().item())

    assert device.backend.gate(device.process_index)(enqueue, 1.0)
    device.synchronize()
    assert (seen, host.sum().item()) == ([0], 16)


def test_capture_runs_nothing_until_replay(device):
    total = torch.zeros(1, device=device)
    replay = device.capture(lambda: total.add_(1))
    assert total.item() == 0
    replay()
    replay()
    assert total.item() == 2


def test_two_devices(device_pair):
    first, second = device_pair
    data = random_tensor(8)
    assert torch.equal((data.to(first).to(second) * 2).cpu(), data * 2)
    with pytest.raises(RuntimeError, match="same device"):
        data.to(first) + data.to(second)


def test_an_integer_sum_with_a_large_scalar_is_inexact(device):
    ones = torch.ones(2, dtype=torch.int32, device=device)
    assert ((ones + (1 << 24)).tolist(), (ones + (1 << 25)).tolist()) == ([1 + (1 << 24)] * 2, [1 << 25] * 2)
