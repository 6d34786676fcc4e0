"""The compilers and the graphs that serving depends on."""

import importlib
from importlib import metadata
from pathlib import Path

import pytest
import torch

from ascendbench.cann import Cann
from ascendbench.cann.install import is_before
from ascendbench.cann.socs import family_of
from ascendbench.runtime.inventory import stack_versions
from ascendbench.testing import (
    Device,
    Measure,
    Notes,
    Spawn,
    assert_close,
    by_level,
    extra_time,
    random_tensor,
    require,
)

from .graphs import count_graphs

BACKEND = "npugraph_ex"
COMPILE_SECONDS = 600  # Triton also builds its launcher with the host's C++ compiler
ROWS, WIDTH = 16, 256
MOST_GRAPHS = 4096  # twice what fits before driver 25.5.1. Later ones hold tens of thousands.
GRAPHS_THAT_VLLM_PLANS_FOR = 1800  # vllm-ascend 0.11, MAX_CAPTURE_SIZE
TRITON_BLOCK = 1024


def layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    """A product, an activation and a residual."""
    return torch.nn.functional.silu(x @ weight) + x


def require_a2_or_later(device: Device, what: str) -> None:
    """Skips the check on the SoCs that the vendor does not list for it."""
    if family_of(device.name).is_before_a2:
        pytest.skip(f"{what} is for the A2 and later, and not for {device.name}")


@pytest.mark.software
def test_compile(device: Device) -> None:
    """A function under torch.compile, with the vendor's graph back end, against eager.

    If it fails while the suite `llm` passes, torch_npu and CANN do not go together: run `ascendbench doctor`.
    """
    require(device, "cann", "graphs")
    require_a2_or_later(device, f"the back end {BACKEND}")
    if not hasattr(importlib.import_module("torch_npu.dynamo"), "NPUGRAPH_EX_BACKEND"):
        pytest.skip(f"this torch_npu is older than the back end {BACKEND}")
    if is_before(stack_versions(Cann())["cann"], 8, 5):
        pytest.skip(f"the back end {BACKEND} came with CANN 8.5")
    weight = (random_tensor(WIDTH, WIDTH) / WIDTH**0.5).half()
    on_device, traces = weight.to(device), []

    def traced_layer(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
        traces.append(torch.compiler.is_compiling())
        return layer(x, weight)

    try:
        with extra_time(COMPILE_SECONDS, "torch.compile"):
            compiled = torch.compile(traced_layer, backend=BACKEND, fullgraph=True, dynamic=False)
            # The first call captures the graph. The others replay it, and must see their own inputs.
            for _ in range(3):
                x = random_tensor(ROWS, WIDTH, dtype=torch.float16)
                result = compiled(x.to(device), on_device).cpu()
                assert_close(result, layer(x.to(device), on_device).cpu().double(), dtype=torch.float16)
                assert_close(result, layer(x.double(), weight.double()))
    finally:
        torch.compiler.reset()  # it frees the graph and its memory
    if not all(traces):
        raise RuntimeError(
            "torch.compile ran the function eagerly; unset TORCHDYNAMO_DISABLE and TORCH_COMPILE_DISABLE"
        )


if by_level(quick=False, standard=True):

    @pytest.mark.once
    def test_graphs_that_fit(device: Device, spawn: Spawn, measure: Measure, notes: Notes) -> None:
        """How many graphs can be captured before streams run out.

        If few fit, another process holds the card's streams. Driver 25.5.1 with CANN 8.5 lifts the limit.
        """
        require(device, "cann", "graphs")
        if device.busy:
            pytest.skip("it would take the streams that the other process on this card needs")
        with extra_time(COMPILE_SECONDS, "a new process to capture graphs"):
            count = spawn(count_graphs, device.process_index, MOST_GRAPHS).result()
        method = f"graphs of one operator that one process held at once, counted up to {MOST_GRAPHS}"
        measure.record("graphs", count, "graphs", better="higher", method=method, peers=False)
        streams = family_of(device.name).max_streams
        if count < streams // 2:
            raise RuntimeError(f"only {count} graphs fit, and {device.name} has {streams} streams")
        if count < GRAPHS_THAT_VLLM_PLANS_FOR < streams:
            notes.warn(f"Only {count} graphs fit, and vllm-ascend may capture {GRAPHS_THAT_VLLM_PLANS_FOR}.")


@pytest.mark.software
def test_triton(device: Device, tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    """One Triton kernel, compiled afresh.

    If it fails, run `ascendbench doctor`: usually `triton` has overwritten triton-ascend, or it does not fit CANN.
    """
    require(device, "cann", "tensors")
    if not any(metadata.distributions(name="triton-ascend")):
        pytest.skip("triton-ascend is not installed")
    require_a2_or_later(device, "triton-ascend")
    is_interpreted = not device.supports("kernel_compiler")
    monkeypatch.setenv("TRITON_CACHE_DIR", str(tmp_path))  # a kernel from the user's cache would hide a broken compiler
    monkeypatch.setenv("TRITON_INTERPRET", str(int(is_interpreted)))
    x, y = random_tensor(2, 8 * TRITON_BLOCK - 24)
    result = torch.full_like(x, torch.nan).to(device)
    with extra_time(COMPILE_SECONDS, "Triton to compile a kernel"):
        from .triton_kernel import launch

        launch(x.to(device), y.to(device), result, TRITON_BLOCK)
    assert_close(result, 2 * x.double() + y.double())
    if is_interpreted:
        pytest.skip(
            "this target has no compiler for kernels: the kernel ran only in Triton's interpreter, and was right"
        )
