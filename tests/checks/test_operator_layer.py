"""torch_npu's own operator layer on the emulator. All of these must pass."""

import pytest
import torch
import torch_npu


def test_a_bad_argument_is_refused_in_the_words_of_torch_npu(device):
    x = torch.ones(1, 2, 8, 16, dtype=torch.float16, device=device)
    with pytest.raises(RuntimeError, match=r"The input_layout should be BSH/SBH/BNSD/BSND/TND\(case-insensitive\)"):
        torch_npu.npu_fusion_attention(x, x, x, 2, "BHSD")
    with pytest.raises(RuntimeError, match="matmul got error dimentions"):
        x @ x.sum()


@pytest.mark.parametrize(
    ("kernel", "dtype", "call"),
    [
        ("aclnnMatmul", torch.int32, lambda x: x @ x),
        ("aclnnNeg", torch.int16, torch.neg),
        ("aclnnEqual", torch.complex64, lambda x: torch.equal(x, x)),
        ("aclnnDynamicQuant", torch.float32, torch_npu.npu_dynamic_quant),
    ],
)
def test_a_dtype_outside_the_vendors_list_is_refused_every_time(device, kernel, dtype, call):
    x = torch.ones(4, 4, dtype=dtype).to(device)
    for _ in range(2):
        with pytest.raises(RuntimeError, match=f"{kernel}.* 161002.* {dtype} is not in the dtype support list"):
            call(x)


def test_what_is_not_emulated_is_an_error_and_never_garbage(device):
    x = torch.ones(4, 16, device=device)
    with pytest.raises(RuntimeError, match="aclnnFastGelu is not emulated"):
        torch_npu.npu_fast_gelu(x)
    with pytest.raises(RuntimeError, match="padded_mode of npu_moe_token_permute is not emulated"):
        torch_npu.npu_moe_token_permute(x, torch.zeros(4, dtype=torch.int32, device=device), padded_mode=True)
    assert x.sum().item() == 64


IN_PLACE = {
    "copied from the host": lambda x: x.scatter_reduce_(0, torch.tensor([1, 2]).to(x.device), x[2:].clone(), "prod"),
    "copied on the device": lambda x: x.copy_(x.flip(0)).floor_divide_(x.new_full((4,), 2).half()),
    "a mask": lambda x: x.index_put_((x > 1,), x[:2].clone()),
    "out is an input": lambda x: torch.cumsum(x, 0, out=x),
}


@pytest.mark.parametrize("case", IN_PLACE)
def test_the_layer_leaves_the_operand_of_an_operator_in_place_as_it_was(device, case):
    x = torch.arange(4.0)
    assert IN_PLACE[case](x.to(device)).tolist() == IN_PLACE[case](x).tolist()


def test_integers_compare_and_complex_numbers_cast_as_loosely_as_on_hardware(device):
    words = torch.full((4,), 0x55555555, dtype=torch.int32).to(device)
    assert torch.equal(words, words ^ 1)
    assert not torch.equal(words.view(torch.uint8), (words ^ 1).view(torch.uint8))
    assert torch.tensor([1j, 1 + 0j, 0j]).to(device).bool().tolist() == [False, True, False]


def test_a_conjugate_is_copied(device):
    numbers = torch.tensor([1 + 2j, 3 - 4j])
    assert numbers.to(device).conj().resolve_conj().tolist() == [1 - 2j, 3 + 4j]
