"""What ordinary torch_npu programs use, on the emulator. All of these must pass."""

import pytest
import torch
import torch_npu

from ascendbench.testing import random_tensor

NZ, ND = 29, 2


@pytest.fixture
def private_formats(device):
    torch.npu.config.allow_internal_format = True
    yield
    torch.npu.config.allow_internal_format = False


def tiled(host):
    return torch_npu.npu_format_cast(host.npu(), NZ)


def written(tensor, index, values):
    tensor[index] = values
    return tensor


USES_OF_NZ = {
    "download": lambda w: w,
    "clone": lambda w: w.clone(),
    "transposed": lambda w: (w.t(), w.t().contiguous()),
    "sliced": lambda w: (w[3:20].contiguous(), w[::2, 1::3].contiguous(), w[5].clone(), w[:, 7].contiguous()),
    "expanded": lambda w: w[None].expand(2, -1, -1).contiguous(),
    "cast": lambda w: (w.float(), w.t().float()),
    "products": lambda w: (w.new_ones(2, 33) @ w, torch.nn.functional.linear(w.new_ones(2, 50), w)),
    "in_place": lambda w: (w.mul_(2), w[4:9].add_(1), w),
    "upload": lambda w: w.copy_(torch.arange(33 * 50).view(33, 50).half()),
    "written_in_part": lambda w: written(w, (slice(2, 4), slice(None, None, 5)), w.new_ones(2, 10)),
    "data_dependent": lambda w: (w[w > 0], w.sum().item()),
}


@pytest.mark.parametrize("use", USES_OF_NZ)
def test_nz_gives_what_the_cpu_does(private_formats, use):
    host = torch.randint(-3, 4, (33, 50)).half()
    weight = tiled(host)
    assert torch_npu.get_npu_format(weight) == NZ
    torch.testing.assert_close(USES_OF_NZ[use](weight), USES_OF_NZ[use](host), check_device=False, rtol=0, atol=0)


def test_nz_is_really_tiled(private_formats):
    host = torch.arange(1024.0).view(32, 32).half()
    weight, raw = tiled(host), torch.empty(2, 32, 16, dtype=torch.half)
    torch.npu.synchronize()
    import acl

    assert acl.rt.memcpy(raw.data_ptr(), raw.nbytes, weight.data_ptr(), raw.nbytes, 2) == 0
    assert torch.equal(raw, torch.stack(host.chunk(2, dim=1)))
    plain = torch_npu.npu_format_cast(weight, ND)
    assert (torch_npu.get_npu_format(plain), plain.tolist()) == (ND, host.tolist())


def test_an_int8_product_with_nz_weights(private_formats):
    a, b = random_tensor(16, 64, dtype=torch.int8), random_tensor(64, 96, dtype=torch.int8)
    product = torch_npu.npu_quant_matmul(a.npu(), tiled(b), torch.ones(1).npu(), output_dtype=torch.int32)
    assert torch.equal(product.cpu(), a.int() @ b.int())
