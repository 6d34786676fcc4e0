"""torch_npu's operators on the emulator."""

import itertools

import pytest
from product import CHECKS, Run, emulated

from ascendbench.emulator.torch_ops.fused.wrong_operator import candidates, wrong_operator
from ascendbench.emulator.torch_ops.units import flaw_of, units_of

FILES = [CHECKS / f"test_{name}.py" for name in ("torch_npu", "operator_layer", "fused_operators")]


def test_the_unmodified_wheel(tmp_path):
    run = Run(tmp_path, *FILES, "--target=emulator").wait(0)
    assert {check["outcome"] for check in run.checks()} == {"passed"}
    assert len(run.checks()) == 112


@pytest.mark.acceptance
def test_with_kernels_chosen_on_the_thread_of_the_queue(tmp_path):
    """With this setting torch_npu captures no graph, and reports a kernel's refusal at a later call."""
    chosen = ["-k", "not (capture or graph or never_garbage or two_devices)"]
    run = Run(tmp_path, *FILES, "--emulator-devices=1", pytest_args=chosen, TASK_QUEUE_ENABLE="2").wait(0)
    assert {check["outcome"] for check in run.checks()} == {"passed"}


@pytest.mark.slow
def test_the_ai_cpu_is_slower_and_a_wrong_operator_is_wrong_on_its_device_alone():
    code = """
    import torch, torch_npu

    def gigabytes_a_second(work, moved):
        work()
        start, end = torch.npu.Event(enable_timing=True), torch.npu.Event(enable_timing=True)
        start.record(), work(), end.record(), end.synchronize()
        return round(moved / start.elapsed_time(end) / 1e6)

    words = torch.zeros(1 << 20, dtype=torch.int32).npu()
    print(gigabytes_a_second(lambda: words ^ -1, 8 << 20), gigabytes_a_second(lambda: ~words, 8 << 20))
    print(gigabytes_a_second(lambda: words.to(torch.complex64), 12 << 20))
    for device in ("npu:0", "npu:1"):
        ones = torch.ones(1, 32, device=device)
        print(torch_npu.npu_rms_norm(ones, ones[0], 0.0)[0].sum().item(), torch_npu.npu_swiglu(ones).std().item())
    """
    assert emulated(code, "--fault=wrong-operator@1").split("\n") == ["100 2", "2", "32.0 0.0", "32.25 0.0", ""]


@pytest.mark.slow
def test_a_flaky_unit_flips_its_bit_in_its_own_work_and_a_narrow_range_only_cuts_large_inputs():
    code = """
    import torch, torch_npu

    def attention(x, backwards):
        x = x.view(1, 1, 16, 16).clone().requires_grad_()
        others = x.detach(), x.detach()
        result = torch_npu.npu_fusion_attention(x, *others, 1, "BNSD")[0]
        return torch.autograd.grad(result, x, x.detach())[0] if backwards else result.detach()

    def results(device):
        x = (torch.arange(256).view(16, 16) % 3).half()
        bfloat, half, single, small = (each.to(device) for each in (x.bfloat16(), x, x.float(), x.char()))
        products = [each @ each for each in (bfloat, half, single)]
        products.append(torch_npu.npu_quant_matmul(small, small, torch.ones(1).to(device), output_dtype=torch.int32))
        found = [*products, half + half, half.float(), attention(half, False), attention(half, True)]
        return [each.cpu().view({2: torch.int16, 4: torch.int32}[each.itemsize]) for each in found]

    sound = results("npu:8")
    for device in range(8):
        flips = {place: int((a ^ b).sum()) for place, (a, b) in enumerate(zip(results(f"npu:{device}"), sound))}
        print([flips[place] for place in range(6)], any(flips[place] for place in (6, 7)))
    for size in (255.0, 1000.0):
        x = torch.full((1, 2), size).half().to("npu:8")
        print(torch_npu.npu_moe_token_permute(x, torch.zeros(1, 1).int().to("npu:8"))[0].cpu().tolist())
    """
    faults = [*(f"--fault=flaky-unit@{device}=1" for device in range(8)), "--fault=narrow-range@8"]
    # This seed chooses the bit 145, which is bit 1 of 16 and bit 17 of 32, and the operator moe_token_permute.
    lines = emulated(code, "--emulator-devices=9", "--emulator-seed=233", *faults).splitlines()
    for device, flip in enumerate([2, 2, 1 << 17, 1 << 17, 2, 1 << 17, 0, 0]):
        assert lines[device] == f"{[flip * (place == device) for place in range(6)]} {device >= 6}"
    assert lines[8:] == ["[[255.0, 255.0]]"] * 2


def test_the_seeds_choose_every_unit_and_every_bit():
    flaws = {flaw_of(seed, 0, "Ascend910B3") for seed in range(1, 8 * 32 + 1)}
    assert {(unit, bit % 32) for unit, bit in flaws} == set(itertools.product(units_of("Ascend910B3"), range(32)))
    assert flaw_of(3, 2, "Ascend910B3") == flaw_of(5, 0, "Ascend910B3")
    assert units_of("Ascend310P3") == ["float16 products", "int8 products", "vector operators", "casts"]


@pytest.mark.parametrize(("soc", "count"), [("Ascend910A", 3), ("Ascend310P3", 7), ("Ascend910_9391", 13)])
def test_the_seeds_choose_every_operator_that_the_soc_has(soc, count):
    assert [wrong_operator(seed, soc) for seed in range(1, count + 1)] == candidates(soc)


@pytest.mark.acceptance
@pytest.mark.parametrize(
    ("soc", "has"), [("Ascend910A", "rms_norm rotary_mul"), ("Ascend310P3", "rms_norm rotary_mul swiglu")]
)
def test_an_older_soc_has_fewer_fused_operators(soc, has):
    code = """
    import torch, torch_npu

    x = torch.ones(1, 2, 4, 128).half().npu()
    calls = {
        "rms_norm": lambda: torch_npu.npu_rms_norm(x, x[0, 0, 0])[0],
        "rotary_mul": lambda: torch_npu.npu_rotary_mul(x, x, x),
        "swiglu": lambda: torch_npu.npu_swiglu(x * 30) / 900,
        "fusion_attention": lambda: torch_npu.npu_fusion_attention(x, x, x, 2, "BNSD")[0],
    }
    for name, call in calls.items():
        try:
            assert call().cpu().float().mean() == 1, name
            print(name)
        except RuntimeError as error:
            assert "does not support opType" in str(error), error
    """
    lines = emulated(code, f"--emulator-soc={soc}").splitlines()
    # torch_npu prints a warning of its own when it asks a SoC without graphs whether one is being captured.
    assert [line for line in lines if "NPUGraphsUtils" not in line] == has.split()
