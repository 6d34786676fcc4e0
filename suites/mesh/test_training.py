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

from .layouts import parallel_state
from .operations import require_ring, send_to_next

WIDTH, TOKENS = 32, 8


def training_state(rank: Rank, sizes: dict[str, int]) -> AbstractContextManager[ParallelState]:
    """Makes the layout's groups, or skips the check if the device has no float32 matrix product."""
    require(rank.device, "matmul:float32")
    return parallel_state(rank, sizes)


def train_one_step(model: nn.Module, batch: torch.Tensor) -> None:
    """Does one step of gradient descent on the mean square of the model's output."""
    model(batch).square().mean().backward()
    with torch.no_grad():
        for parameter in model.parameters():
            assert parameter.grad is not None
            parameter.sub_(parameter.grad)


@pytest.mark.parametrize("kind", ["fully_shard", "tensor_parallel"])
def test_step(rank: Rank, kind: str) -> None:
    """A parallel training step.

    A wrong step, where the collectives are right, points at torch_npu's support of DTensor.
    """
    from torch.distributed.fsdp import fully_shard
    from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

    on_host = not rank.device.supports("own_memory")
    if kind == "fully_shard" and on_host and not hasattr(torch.cpu.Stream, "record_event"):
        pytest.skip(f"fully_shard does not work on the CPU in torch {torch.__version__}")
    model = nn.Sequential(nn.Linear(WIDTH, WIDTH * rank.world), nn.Tanh(), nn.Linear(WIDTH * rank.world, WIDTH))
    batch, reference = random_tensor(rank.world, TOKENS, WIDTH), copy.deepcopy(model).double()
    train_one_step(reference, batch.double())
    model.to(rank.device)
    shards = rank.world // 2 if rank.world % 4 == 0 else rank.world

    with training_state(rank, {"fsdp": shards} if kind == "fully_shard" else {"tp": rank.world}) as state:
        if kind == "fully_shard":
            fully_shard(model, mesh=state.get_fsdp_device_mesh())
        else:
            parallelize_module(model, state.get_tp_device_mesh(), {"0": ColwiseParallel(), "2": RowwiseParallel()})
        rank.step("the training step")
        train_one_step(model, (batch[rank.index] if kind == "fully_shard" else batch).to(rank.device))

        sharded: Any
        for sharded, expected in zip(model.parameters(), reference.parameters(), strict=True):
            whole = sharded.full_tensor()
            with rank.checking():
                assert_close(whole, expected, dtype=torch.float32)


def attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> torch.Tensor:
    """Computes plain attention. Dividing by the width keeps the scores so small that `exp` needs no shift."""
    return (q @ k.transpose(-1, -2) / WIDTH).softmax(-1) @ v


def test_ulysses(rank: Rank) -> None:
    """Ulysses sequence parallelism.

    Each rank trades its tokens of all heads for all tokens of its head. A wrong result points at all-to-all.
    """
    whole = random_tensor(3, rank.world, rank.world, TOKENS, WIDTH)  # q, k and v; by head; by the tokens' rank

    with training_state(rank, {"ulysses": rank.world}) as state:

        def exchange(tensor: torch.Tensor) -> torch.Tensor:
            result = torch.empty_like(tensor)
            dist.all_to_all_single(result, tensor, group=state.get_ulysses_group())
            return result

        q, k, v = (exchange(each[:, rank.index].contiguous().to(rank.device)).flatten(0, 1) for each in whole)
        result = exchange(attention(q, k, v).view(rank.world, TOKENS, WIDTH))

    expected = attention(*whole.double().flatten(2, 3)).unflatten(1, (rank.world, TOKENS))
    assert_close(result, expected[:, rank.index], dtype=torch.float32)


def test_ring(rank: Rank) -> None:
    """Ring attention's exchange.

    Keys and values go round the ring. A wrong result points at send and receive.
    """
    require_ring(rank)
    whole = random_tensor(3, rank.world, TOKENS, WIDTH)
    q, block = whole[0, rank.index].to(rank.device), whole[1:, rank.index].contiguous().to(rank.device)
    weighted, total = torch.zeros_like(q), torch.zeros_like(q[:, :1])

    with training_state(rank, {"ring": rank.world}) as state:
        for _ in range(rank.world):
            scores = (q @ block[0].t() / WIDTH).exp()
            weighted, total = weighted + scores @ block[1], total + scores.sum(-1, keepdim=True)
            arrived = torch.empty_like(block)
            send_to_next(arrived, block, state.get_ring_group())
            block = arrived

    expected = attention(whole[0, rank.index].double(), *whole[1:].double().flatten(1, 2))
    assert_close(weighted / total, expected, dtype=torch.float32)


def test_expert_dispatch(rank: Rank) -> None:
    """Dispatch of tokens to experts.

    Tokens go to their experts and come back. A wrong result points at the uneven all-to-all.
    """
    count = TOKENS * rank.world
    tokens, experts = random_tensor(rank.world, count, WIDTH)[rank.index], random_tensor(rank.world, WIDTH, WIDTH)
    routes = torch.randint(rank.world, (rank.world, count)).sort().values
    sent = routes[rank.index].bincount(minlength=rank.world).tolist()
    taken = (routes == rank.index).sum(1).tolist()

    with training_state(rank, {"ep": rank.world}) as state:
        arrived, result = (rank.device.empty((rows, WIDTH), torch.float32) for rows in (sum(taken), count))
        dist.all_to_all_single(arrived, tokens.to(rank.device), taken, sent, state.get_ep_group())
        dist.all_to_all_single(result, arrived @ experts[rank.index].to(rank.device), sent, taken, state.get_ep_group())

    expected = tokens.double()[:, None] @ experts.double()[routes[rank.index]]
    assert_close(result, expected[:, 0], dtype=torch.float32)
