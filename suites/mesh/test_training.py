"""The groups as a training job uses them, against one process in float64. All ranks draw the same random numbers."""

import copy
from contextlib import AbstractContextManager
from typing import Any

import pytest
import torch
import torch.distributed as dist
from torch import nn

from ascendbench.mesh import ParallelState
from ascendbench.testing import Rank, assert_close, random_tensor, require

from .layouts import parallel_state as any_parallel_state
from .operations import pass_on, require_ring

WIDTH, TOKENS = 32, 8


def parallel_state(rank: Rank, sizes: dict[str, int]) -> AbstractContextManager[ParallelState]:
    require(rank.device, "matmul:float32")
    return any_parallel_state(rank, sizes)


def step(model: nn.Module, batch: torch.Tensor) -> None:
    model(batch).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            assert parameter.grad is not None
            parameter.sub_(parameter.grad)


@pytest.mark.parametrize("kind", ["fully_shard", "tensor_parallel"])
def test_step(rank: Rank, kind: str) -> None:
    """A wrong step, where the collectives are right, points at torch_npu's support of DTensor."""
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    if (kind, rank.device) == ("fully_shard", "cpu") and not hasattr(torch.cpu.Stream, "record_event"):
        pytest.skip(f"fully_shard does not work on the CPU in torch {torch.__version__}")
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH * rank.world), nn.Tanh(), nn.Linear(WIDTH * rank.world, WIDTH))
    batch, alone = random_tensor(rank.world, TOKENS, WIDTH), copy.deepcopy(model).double()
    step(alone, batch.double())
    model.to(rank.device)
    shards = rank.world // 2 if rank.world % 4 == 0 else rank.world

    with parallel_state(rank, {"fsdp": shards} if kind == "fully_shard" else {"tp": rank.world}) as state:
        if kind == "fully_shard":
            fully_shard(model, mesh=state.get_fsdp_device_mesh())
        else:
            parallelize_module(model, state.get_tp_device_mesh(), {"0": ColwiseParallel(), "2": RowwiseParallel()})
        rank.step("the training step")
        step(model, (batch[rank.index] if kind == "fully_shard" else batch).to(rank.device))

        sharded: Any
        for sharded, expected in zip(model.parameters(), alone.parameters(), strict=True):
            whole = sharded.full_tensor()
            with rank.checking():
                assert_close(whole, expected)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    return (q @ k.transpose(-1, -2) / WIDTH).softmax(-1) @ v


def test_ulysses(rank: Rank) -> None:
    """Each rank trades its tokens of all heads for all tokens of its head. A wrong result points at all-to-all."""
    whole = random_tensor(3, rank.world, rank.world, TOKENS, WIDTH)  # q, k and v; by head; by the tokens' rank

    with parallel_state(rank, {"ulysses": rank.world}) as state:

        def exchange(tensor: torch.Tensor) -> torch.Tensor:
            result = torch.empty_like(tensor)
            dist.all_to_all_single(result, tensor, group=state.get_ulysses_group())
            return result

        q, k, v = (exchange(each[:, rank.index].contiguous().to(rank.device)).flatten(0, 1) for each in whole)
        result = exchange(attention(q, k, v).view(rank.world, TOKENS, WIDTH))

    assert_close(result, attention(*whole.double().flatten(2, 3)).unflatten(1, (rank.world, TOKENS))[:, rank.index])


def test_ring(rank: Rank) -> None:
    """Keys and values go round the ring. A wrong result points at send and receive."""
    require_ring(rank)
    whole = random_tensor(3, rank.world, TOKENS, WIDTH)
    q, block = whole[0, rank.index].to(rank.device), whole[1:, rank.index].contiguous().to(rank.device)
    weighted, total = torch.zeros_like(q), torch.zeros_like(q[:, :1])

    with parallel_state(rank, {"ring": rank.world}) as state:
        for _ in range(rank.world):
            scores = (q @ block[0].t() / WIDTH).exp()
            weighted, total = weighted + scores @ block[1], total + scores.sum(-1, keepdim=True)
            pass_on(arrived := torch.empty_like(block), block, state.get_ring_group())
            block = arrived

    assert_close(weighted / total, attention(whole[0, rank.index].double(), *whole[1:].double().flatten(1, 2)))


def test_expert_dispatch(rank: Rank) -> None:
    """Tokens go to their experts and come back. A wrong result points at the uneven all-to-all."""
    count = TOKENS * rank.world
    tokens, experts = random_tensor(rank.world, count, WIDTH)[rank.index], random_tensor(rank.world, WIDTH, WIDTH)
    routes = torch.randint(rank.world, (rank.world, count)).sort().values
    sent = routes[rank.index].bincount(minlength=rank.world).tolist()
    taken = (routes == rank.index).sum(1).tolist()

    with parallel_state(rank, {"ep": rank.world}) as state:
        arrived, result = (rank.device.empty((rows, WIDTH), torch.float32) for rows in (sum(taken), count))
        dist.all_to_all_single(arrived, tokens.to(rank.device), taken, sent, state.get_ep_group())
        dist.all_to_all_single(result, arrived @ experts[rank.index].to(rank.device), sent, taken, state.get_ep_group())

    assert_close(result, (tokens.double()[:, None] @ experts.double()[routes[rank.index]])[:, 0])
