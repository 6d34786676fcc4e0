import itertools
import json
import logging
import warnings

import pytest
import torch
import torch.distributed as dist
from hypothesis import given, settings
from hypothesis import strategies as st
from product import ASCENDBENCH, ROOT, command
from torch.distributed.device_mesh import init_device_mesh
from torch.testing._internal.distributed.fake_pg import FakeStore

from ascendbench import mesh
from ascendbench.harness.ranks.pairing import rounds_of_pairs
from ascendbench.mesh import Layout, init_parallel_state

RECORDED = json.loads((ROOT / "tests/data/mesh_layouts.json").read_text())


def become(rank, world):
    """With torch's own stand-in for the other ranks."""
    if dist.is_initialized():
        dist.destroy_process_group()
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=world)


@pytest.fixture(autouse=True)
def _teardown():
    yield
    mesh.destroy_parallel_state()
    if dist.is_initialized():
        dist.destroy_process_group()


@pytest.mark.parametrize("case", RECORDED["valid"])
def test_recorded_layouts(case):
    world = case["world_size"]
    for rank in {0, world // 2 + world // 8, world - 1}:
        become(rank, world)
        with warnings.catch_warnings():
            warnings.simplefilter("error")
            state = init_parallel_state(**case["sizes"])
            for_sharding = state.get_fsdp_device_mesh()
        assert (state.layout.dense, state.layout.expert) == (case["dense_shape"], case["expert_shape"])
        assert list(for_sharding.mesh_dim_names) == case["hsdp_device_mesh"]["dim_names"]
        assert for_sharding.mesh.tolist() in case["hsdp_device_mesh"]["meshes"]
        assert state.get_hsdp_device_mesh() == for_sharding
        assert len(state._groups) <= case["process_groups_joined_by_rank0"]
        for name in set(case["groups"]) - {"fsdp_legacy"}:
            assert state.layout.groups(name) == case["groups"][name]
            (own,) = (group for group in case["groups"][name] if rank in group)
            assert dist.get_process_group_ranks(state.get_group(name)) == own == state.layout.group_of(name, rank)
            assert (state.get_rank(name), state.get_group_size(name)) == (own.index(rank), len(own))
            assert name in ("fsdp", "hsdp") or state.get_device_mesh(name).mesh.tolist() == own


@pytest.mark.parametrize("case", RECORDED["invalid"], ids=lambda case: case["why_invalid"][:30])
def test_invalid_sizes_are_refused_alike_before_any_group(case):
    messages = set()
    for rank in (0, case["world_size"] - 1):
        become(rank, case["world_size"])
        with pytest.raises(ValueError, match=r"must|no size") as refusal:
            init_parallel_state(**case["sizes"])
        messages.add(str(refusal.value))
        assert dist.get_pg_count() == 1
    assert len(messages) == 1


@settings(max_examples=30)
@given(st.lists(st.integers(1, 3), min_size=5, max_size=5), st.data())
def test_the_calculator_agrees_with_torch(shape, data):
    replicas, shard, ulysses, ring, tp = shape
    layout = Layout(torch.Size(shape).numel(), fsdp=shard * ulysses * ring, tp=tp, ring=ring, ulysses=ulysses)
    become(rank := data.draw(st.integers(0, layout.world - 1)), layout.world)
    theirs = init_device_mesh("cpu", tuple(shape), mesh_dim_names=tuple(layout.dense))
    merged = {"dp": ("dp_replicate", "dp_shard"), "cp": ("ulysses", "ring"), "fsdp": ("dp_shard", "ulysses", "ring")}
    for name, axes in {**{axis: axis for axis in layout.dense}, **merged}.items():
        assert layout.group_of(name, rank) == theirs[axes].mesh.flatten().tolist()
    assert layout.size("dp_replicate") == replicas


def test_the_state_over_time(caplog):
    caplog.set_level(logging.INFO)
    single = [mesh.get_parallel_state() for _ in range(2)]
    assert (single[0].get_dp_group_size(), single[1].is_tp_enable(), len(caplog.records)) == (1, False, 1)
    with pytest.raises(RuntimeError, match="init_process_group"):
        init_parallel_state()

    become(5, 8)
    state = init_parallel_state(8, 4)
    assert (state.get_fsdp_rank(), state.get_hsdp_group_size(), state.get_hsdp_rank()) == (1, 8, 5)
    assert mesh.init_parallel_state_from_config({"fully_shard_parallel_size": 4, "lr": 1}) is state
    assert mesh.get_parallel_state() is state
    assert init_parallel_state(tensor_parallel_size=2).data_parallel_size == 4
    for ask in (state.get_group, state.get_rank, state.get_device_mesh, state.is_group_enable):
        with pytest.raises(RuntimeError, match="ulyses"):
            ask("ulyses")

    become(0, 4)
    assert not mesh.is_parallel_state_initialized()
    state = init_parallel_state(tensor_parallel_size=2, expert_parallel_size=2)
    assert state.get_tp_group() is state.get_ep_group()
    assert (state.device_mesh.shape, state.ep_fsdp_device_mesh.shape) == ((1, 2, 1, 1, 2), (2, 1, 2))
    assert "same tokens" in caplog.text
    assert caplog.text.count("ParallelState(") == 1


@given(st.integers(2, 70))
def test_pairs(world):
    rounds = [list(itertools.chain(*turns)) for turns in rounds_of_pairs(world)]
    pairs = [tuple(pair) for each in rounds for pair in each]
    assert all(len(set(itertools.chain(*each))) == 2 * len(each) == world - world % 2 for each in rounds)
    assert len(set(pairs)) == len(pairs) == (world * (world - 1) // 2 if world <= 16 else 15 * (world // 2))


def test_the_command():
    done = command(*ASCENDBENCH, "mesh", "--world=16", "--tp=2", "--ring=2", "--ranks-per-host=4", "--json")
    answer = json.loads(done.stdout)
    assert (answer["groups"]["ring"][0], "dp" in answer["cross_hosts"], "cp" in answer["cross_hosts"]) == ([0, 2], 1, 0)
    assert "tp: 2 x 2 ranks, within a host" in command(*ASCENDBENCH, "mesh", "--world=4", "--tp=2").stdout
    done = command(*ASCENDBENCH, "mesh", "--world=2", "--ulysses=2", "--fsdp=1")
    assert (done.returncode, done.stdout) == (2, "")
    assert "fsdp (1) must be a multiple of ring x ulysses (2)" in done.stderr
