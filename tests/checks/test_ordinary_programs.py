"""What ordinary torch_npu programs use, on the emulator. All of these must pass."""

import os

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


RANDOM = {
    "rand": lambda **own: torch.rand(64, device="npu", **own),
    "randn": lambda **own: torch.randn(64, dtype=torch.half, device="npu", **own),
    "randint": lambda **own: torch.randint(1000, (64,), device="npu", **own),
    "randperm": lambda **own: torch.randperm(64, device="npu", **own),
    "bernoulli": lambda **own: torch.full((64,), 0.5, device="npu").bernoulli(**own),
    "normal": lambda **own: torch.normal(torch.zeros(64, device="npu"), 2.0, **own),
    "exponential": lambda **own: torch.empty(8, 8, device="npu").t().exponential_(**own),
    "multinomial": lambda **own: torch.ones(100, device="npu").multinomial(64, **own),
    "dropout": lambda: torch.nn.functional.dropout(torch.ones(64, device="npu")),
}


@pytest.mark.parametrize("name", RANDOM)
def test_random_numbers_follow_the_seed_also_in_a_graph(device, name):
    host_state = torch.get_rng_state()
    torch.npu.manual_seed(7)
    eager = [RANDOM[name]().tolist() for _ in range(2)]
    assert eager[0] != eager[1]

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        drawn = RANDOM[name]()
    torch.npu.manual_seed(7)
    for expected in eager:
        graph.replay()
        assert drawn.tolist() == expected
    torch.npu.manual_seed(8)
    assert RANDOM[name]().tolist() != eager[0]
    assert torch.equal(torch.get_rng_state(), host_state)


def test_a_generator_of_ones_own_leaves_the_default_alone(device):
    state = torch.npu.get_rng_state()
    for draw in list(RANDOM.values())[:-1]:
        assert torch.equal(*(draw(generator=torch.Generator("npu").manual_seed(3)) for _ in range(2)))
    assert torch.equal(torch.npu.get_rng_state(), state)


def test_dropout_keeps_its_share_and_passes_the_gradient(device):
    torch.npu.manual_seed(1)
    ones = torch.ones(10_000, device="npu", requires_grad=True)
    kept = torch.nn.functional.dropout(ones, 0.75)
    kept.sum().backward()
    assert set(kept.tolist()) == {0, 4}
    assert kept.mean().item() == pytest.approx(1, abs=0.1)
    assert torch.equal(ones.grad, kept)


BAD_CALLS = {
    "overlapping out": lambda row: torch.cat([row, row], out=row.expand(2, 4)),
    "overlapping in place": lambda row: row.expand(2, 4).add_(1),
    "overlapping draw": lambda row: row.expand(2, 4).normal_(),
    "overlapping uniform": lambda row: row.expand(2, 4).uniform_(),
    "chances on the host": lambda row: row.bernoulli_(torch.ones(1, 4)),
    "negative spread": lambda row: row.normal_(0, -1),
    "empty range": lambda row: row.random_(5, 5),
    "too many samples": lambda row: row.multinomial(5),
}


@pytest.mark.parametrize("name", BAD_CALLS)
def test_a_bad_argument_is_refused_at_the_call_and_the_device_goes_on(device, name):
    row = torch.ones(1, 4).npu()
    with pytest.raises(RuntimeError):
        BAD_CALLS[name](row)
    assert (row + 1).sum().item() == 8


@pytest.mark.filterwarnings("ignore")  # torch deprecates these dtypes
def test_quantised_tensors(device):
    host, scales, zero_points = random_tensor(2, 3), torch.tensor([0.1, 0.02]), torch.tensor([0, 3])
    by_channel = torch.quantize_per_channel(host.npu(), scales.npu(), zero_points.npu(), 0, torch.qint8)
    expected = torch.quantize_per_channel(host, scales, zero_points, 0, torch.qint8)
    assert by_channel.is_npu
    assert torch.equal(by_channel.int_repr().cpu(), expected.int_repr())
    whole = torch.quantize_per_tensor(host.npu(), 0.1, 128, torch.quint8)
    assert torch.equal(whole.dequantize().cpu(), torch.quantize_per_tensor(host, 0.1, 128, torch.quint8).dequantize())


def test_a_graph_with_a_side_stream(device):
    values, side, graph = torch.ones(4).npu(), torch.npu.Stream(), torch.npu.NPUGraph()
    with torch.npu.graph(graph):
        doubled = values * 2
        side.wait_stream(torch.npu.current_stream())
        with torch.npu.stream(side):
            branch = doubled + 1
        torch.npu.current_stream().wait_stream(side)
        result = branch * doubled
    values.fill_(3)
    graph.replay()
    assert result.tolist() == [42] * 4


def test_a_waiting_replay_sees_the_update_of_its_task_group(device):
    values, result = torch.ones(4).npu(), torch.zeros(4).npu()
    graph, updated, updates = torch.npu.NPUGraph(), torch.npu.ExternalEvent(), torch.npu.Stream()
    with torch.npu.graph(graph):
        stream = torch.npu.current_stream()
        updated.wait(stream)
        updated.reset(stream)
        torch.npu.graph_task_group_begin(stream)
        torch.mul(values, 2, out=result)
        group = torch.npu.graph_task_group_end(stream)
    for factor in (5, 7):
        graph.replay()
        with torch.npu.stream(updates):
            torch.npu.graph_task_update_begin(updates, group)
            torch.mul(values, factor, out=result)
            torch.npu.graph_task_update_end(updates)
            updated.record(updates)
        assert result.tolist() == [factor] * 4


def test_memory_is_expandable_when_that_is_asked_for_and_goes_back(device):
    torch.npu.empty_cache()
    before = torch.npu.mem_get_info()[0]
    host = torch.arange(6 << 20)
    tensor = host.npu()
    asked_for = "expandable_segments:True" in os.environ.get("PYTORCH_NPU_ALLOC_CONF", "")
    assert {segment["is_expandable"] for segment in torch.npu.memory_snapshot()} == {asked_for}
    assert torch.equal(tensor.clone().cpu(), host)
    assert before - torch.npu.mem_get_info()[0] >= host.nbytes
    del tensor
    torch.npu.empty_cache()
    assert torch.npu.mem_get_info()[0] == before


def test_a_graph_of_attention_takes_new_lengths(device):
    query, keys = random_tensor(1, 2, 1, 32).half().npu(), random_tensor(1, 2, 16, 32).half().npu()

    def attend(length):
        options = {"num_heads": 2, "input_layout": "BNSD", "actual_seq_lengths_kv": [length]}
        return torch_npu.npu_fused_infer_attention_score(query, keys, keys, **options)[0]

    graph = torch.npu.NPUGraph()
    with torch.npu.graph(graph, auto_dispatch_capture=True):
        result = attend(3)
    graph.update(cpu_update_input=[{"actual_seq_lengths_kv": [16]}])
    graph.replay()
    assert torch.equal(result, attend(16))
    assert not torch.equal(result, attend(3))


def test_a_list_of_copies_crosses_between_host_and_device(device):
    sources, back = [torch.arange(3.0), torch.ones(2, 2)], [torch.zeros(3), torch.zeros(2, 2)]
    on_device = [each.npu() for each in back]
    torch._foreach_copy_(on_device, sources)
    torch._foreach_copy_(back, on_device)
    torch.testing.assert_close(back, sources)
