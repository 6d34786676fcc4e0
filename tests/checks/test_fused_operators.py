"""The emulator's fused operators, against torch's own functions and autograd in float64. All of these must pass."""

import pytest
import torch
import torch.nn.functional as F
import torch_npu
from torch.utils._pytree import tree_leaves

TRIANGLE = torch.ones(2048, 2048, dtype=torch.bool).triu(1)


@pytest.fixture(autouse=True)
def _seeded():
    torch.manual_seed(0)


def halves(*shapes):
    return [torch.randn(shape).half() for shape in shapes]


def close(actual, expected, tolerance=5e-3):
    torch.testing.assert_close(actual.cpu().double(), expected.double(), rtol=tolerance, atol=tolerance)


def compare_with_gradients(device, fused, plain, inputs):
    theirs = [tensor.double().requires_grad_() for tensor in inputs]
    ours = [tensor.to(device).requires_grad_() for tensor in inputs]
    expected, actual = plain(*theirs), tree_leaves(fused(*ours))[0]
    close(actual, expected)
    gradient = torch.randn(expected.shape).half()
    expected.backward(gradient.double())
    actual.backward(gradient.to(device))
    for our, their in zip(ours, theirs, strict=True):
        close(our.grad, their.grad, 1e-2)


def attention(query, key, value, visible=None):
    return F.scaled_dot_product_attention(query.double(), key.double(), value.double(), visible, enable_gqa=True)


def as_complex_product(x, cos, sin):
    turned = torch.view_as_complex(x.unflatten(-1, (-1, 2))) * 1j
    return x * cos + torch.view_as_real(turned).flatten(-2) * sin


LAYERS = {
    "rms_norm": (torch_npu.npu_rms_norm, lambda x, g: F.rms_norm(x, g.shape, g, 1e-6), [(3, 5, 16), (5, 16)]),
    "swiglu": (torch_npu.npu_swiglu, lambda x: F.silu(x[:, :7]) * x[:, 7:], [(3, 14)]),
    "rotary_mul": (
        torch_npu.npu_rotary_mul,
        lambda x, cos, sin: x * cos + x.roll(4, -1) * torch.tensor([-1] * 4 + [1] * 4) * sin,
        [(2, 3, 2, 8), (1, 3, 1, 8), (1, 3, 1, 8)],
    ),
    "rotary_mul interleaved": (
        lambda *args: torch_npu.npu_rotary_mul(*args, "interleave"),
        as_complex_product,
        [(2, 3, 2, 8), (1, 3, 1, 8), (1, 3, 1, 8)],
    ),
    "scaled_dot_product_attention": (
        lambda *args: F.scaled_dot_product_attention(*args, is_causal=True, enable_gqa=True),
        lambda *args: F.scaled_dot_product_attention(*args, is_causal=True, enable_gqa=True),
        [(2, 4, 7, 16), (2, 2, 7, 16), (2, 2, 7, 16)],
    ),
    "matmul": (torch.matmul, torch.matmul, [(2, 1, 3, 4), (5, 4, 2)]),
    "matmul of a vector": (torch.matmul, torch.matmul, [(4,), (5, 4, 2)]),
}


@pytest.mark.parametrize("name", LAYERS)
def test_values_and_gradients(device, name):
    fused, plain, shapes = LAYERS[name]
    compare_with_gradients(device, fused, plain, halves(*shapes))


def test_add_rms_norm(device):
    first, second, gamma = halves((3, 16), (3, 16), (16,))
    normed, rstd, total = torch_npu.npu_add_rms_norm(first.to(device), second.to(device), gamma.to(device), 0.5)
    close(total, first + second)
    close(normed, F.rms_norm((first + second).double(), (16,), gamma.double(), 0.5))
    close(rstd * total * gamma.to(device), normed.cpu())


def test_fusion_attention_gives_all_its_outputs(device):
    query, key, value = halves((2, 3, 5, 16), (2, 3, 9, 16), (2, 3, 9, 16))
    results = torch_npu.npu_fusion_attention(query.to(device), key.to(device), value.to(device), 3, "BNSD", scale=0.25)
    output, largest, total, unused, _, _, count = results
    scores = query.double() @ key.double().mT / 4
    close(output, attention(query, key, value))
    close(largest, scores.amax(-1, keepdim=True).expand(2, 3, 5, 8))
    close(total.log() + largest, scores.logsumexp(-1, keepdim=True).expand(2, 3, 5, 8))
    assert (unused.numel(), count) == (0, scores.numel())


SEEN = torch.ones(5, 9, dtype=torch.bool)
MODES = {2: SEEN.tril(), 3: SEEN.tril(4), 4: SEEN.tril(4 + 1).triu(4 - 2)}


@pytest.mark.parametrize(("layout", "mode"), [("BSH", 2), ("SBH", 3), ("BSND", 4)])
def test_fusion_attention_in_each_layout_and_mode(device, layout, mode):
    order = (2, 0, 1, 3) if layout == "SBH" else (0, 2, 1, 3)

    def lay_out(tensor):
        return tensor.permute(order).flatten(2, 3 if len(layout) == 3 else 2).contiguous()

    def fused(*inputs):
        options = {"atten_mask": TRIANGLE.to(device), "sparse_mode": mode, "pre_tockens": 2, "next_tockens": 1}
        return torch_npu.npu_fusion_attention(*map(lay_out, inputs), 4, layout, scale=0.25, **options)

    inputs = halves((2, 4, 5, 16), (2, 2, 9, 16), (2, 2, 9, 16))
    compare_with_gradients(device, fused, lambda *args: lay_out(attention(*args, MODES[mode])), inputs)


def test_fusion_attention_of_packed_sequences(device):
    def fused(*inputs):
        ends = {"actual_seq_qlen": [3, 3, 7], "actual_seq_kvlen": [3, 3, 7]}
        return torch_npu.npu_fusion_attention(*inputs, 2, "TND", scale=0.25, **ends)

    def plain(*inputs):
        visible = torch.block_diag(torch.ones(3, 3), torch.ones(4, 4)).bool()
        return attention(*(tensor.transpose(0, 1) for tensor in inputs), visible).transpose(0, 1)

    compare_with_gradients(device, fused, plain, halves((7, 2, 16), (7, 2, 16), (7, 2, 16)))


def test_the_gradient_of_attention_drops_what_the_forward_pass_dropped(device):
    zeros, value = torch.zeros(1, 1, 16, 16, device=device), torch.eye(16)[None, None].to(device).requires_grad_()
    weights = torch_npu.npu_fusion_attention(zeros, zeros, value, 1, "BNSD", keep_prob=0.5)[0]
    weights.backward(value.detach())
    assert set(weights.flatten().tolist()) == {0, 2 / 16}
    close(value.grad, weights.mT.cpu())


@pytest.mark.parametrize("heads_first", [False, True])
def test_decoding_from_a_paged_cache(device, heads_first):
    lengths, table = [17, 1], torch.tensor([[2, 0], [3, -1]], dtype=torch.int32)
    query, keys, values = halves((2, 4, 1, 16), (4, 16, 2, 16), (4, 16, 2, 16))
    caches = [(cache.transpose(1, 2) if heads_first else cache.flatten(2)).contiguous() for cache in (keys, values)]
    output, log_sums = torch_npu.npu_fused_infer_attention_score(
        *(tensor.to(device) for tensor in (query, *caches)),
        block_table=table.to(device),
        block_size=16,
        actual_seq_lengths_kv=lengths,
        num_heads=4,
        num_key_value_heads=2,
        input_layout="BNSD",
        scale=0.25,
        softmax_lse_flag=True,
    )
    for row, length in enumerate(lengths):
        key, value = (cache[table[row]].flatten(0, 1)[:length].transpose(0, 1) for cache in (keys, values))
        close(output[row], attention(query[row], key, value))
        close(log_sums[row], (query[row].double() @ key.double()[[0, 0, 1, 1]].mT / 4).logsumexp(-1, keepdim=True))


def test_prefill_with_the_second_version(device):
    inputs = halves((1, 2, 5, 16), (1, 2, 9, 16), (1, 2, 9, 16))
    options = {"num_query_heads": 2, "input_layout": "BNSD_BSND", "softmax_scale": 0.25, "sparse_mode": 3}
    on_device = [tensor.to(device) for tensor in inputs]
    output, _ = torch_npu.npu_fused_infer_attention_score_v2(*on_device, atten_mask=TRIANGLE.to(device), **options)
    close(output, attention(*inputs, MODES[3]).transpose(1, 2))
    with pytest.raises(RuntimeError, match="needs an atten_mask of 2048 x 2048"):
        torch_npu.npu_fused_infer_attention_score_v2(*on_device, atten_mask=SEEN.to(device), **options)


@pytest.mark.parametrize(("list_type", "groups"), [(0, [2, 2, 5]), (1, [2, 0, 3])])
def test_grouped_matmul_with_an_idle_expert(device, list_type, groups):
    x, weight = halves((5, 8), (3, 8, 16))
    options = {"group_list": torch.tensor(groups).to(device), "group_list_type": list_type, "group_type": 0}
    (product,) = torch_npu.npu_grouped_matmul([x.to(device)], [weight.to(device)], split_item=2, **options)
    close(product, torch.einsum("mk,mkn->mn", x.double(), weight[[0, 0, 2, 2, 2]].double()))


def test_a_quantised_product_is_near_the_plain_one(device):
    x, weight, scale = torch.randn(5, 64).half(), torch.randint(-9, 9, (64, 3), dtype=torch.int8), torch.rand(3) / 64
    steps, token_scale = torch_npu.npu_dynamic_quant(x.to(device))
    assert steps.cpu().abs().amax(1).tolist() == [127] * 5
    options = {"pertoken_scale": token_scale, "output_dtype": torch.float16}
    product = torch_npu.npu_quant_matmul(steps, weight.to(device), scale.to(device), **options)
    close(product, x.double() @ weight.double() * scale, 2e-2)


def test_tokens_go_to_their_experts_and_back(device):
    logits, tokens = torch.randn(6, 8), torch.randn(6, 4).half()
    shares, experts, _ = torch_npu.npu_moe_gating_top_k_softmax(logits.to(device), None, 2)
    best = logits.softmax(-1).topk(2)
    close(shares, best.values)
    assert experts.tolist() == best.indices.tolist()
    gains = best.indices.flatten().sort().values[:, None] + 1.0

    def fused(tokens, shares):
        by_expert, rows = torch_npu.npu_moe_token_permute(tokens, experts)
        return torch_npu.npu_moe_token_unpermute(by_expert * gains.half().to(device), rows, shares)

    def plain(tokens, shares):
        return tokens * (shares * (best.indices + 1)).sum(1, keepdim=True)

    compare_with_gradients(device, fused, plain, [tokens, best.values.half()])


def test_a_replayed_graph_reads_new_inputs(device):
    x, gamma, results = torch.zeros(1, 2, 3, 16, device=device).half(), torch.ones(16, device=device).half(), []

    def layer():
        normed = torch_npu.npu_rms_norm(x, gamma)[0]
        results.append(F.scaled_dot_product_attention(normed, normed, normed))

    replay = device.capture(layer)
    for fresh in halves(x.shape, x.shape):
        x.copy_(fresh)
        replay()
        close(results[-1], attention(*[F.rms_norm(fresh.double(), (16,), eps=1e-6)] * 3))


def test_a_graph_of_decoding_takes_new_lengths(device):
    """This is how vLLM-Ascend replays attention: it replaces that one task of the graph."""
    inputs = halves((1, 2, 1, 16), (1, 2, 9, 16), (1, 2, 9, 16))
    on_device, graph = [tensor.to(device) for tensor in inputs], torch.npu.NPUGraph()
    options = {"num_heads": 2, "input_layout": "BNSD", "scale": 0.25, "actual_seq_lengths_kv": [9]}
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        output, _ = torch_npu.npu_fused_infer_attention_score(*on_device, **options)
    for length in (3, 7):
        graph.update(cpu_update_input=[{"actual_seq_lengths_kv": [length]}])
        graph.replay()
        close(output, attention(inputs[0], *(cache[:, :, :length] for cache in inputs[1:])))
