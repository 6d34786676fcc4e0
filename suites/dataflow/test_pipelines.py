"""Graphs against direct calls, and their speed."""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import pytest
import torch

from ascendbench import dataflow
from ascendbench.dataflow import FlowData, FlowGraph
from ascendbench.inference import has_atc
from ascendbench.results.sizes import format_size
from ascendbench.testing import (
    Device,
    Measure,
    assert_close,
    assert_same_bytes,
    by_level,
    extra_time,
    random_bytes,
    random_tensor,
    require,
)

from .stages import Compiled, join, pass_on, split, total

START_SECONDS = 3600  # each process may have to import torch_npu, and one to run atc
SIZES = by_level(quick=[4 << 10, 4 << 20], standard=[4 << 10, 256 << 10, 4 << 20, 64 << 20])
BURST = 8


@contextlib.contextmanager
def running(device: Device, outputs: Sequence[Any]) -> Iterator[FlowGraph]:
    """Starts a graph on the device, and closes it afterwards."""
    require(device, "shared_tensors")
    dataflow.init({"device": str(device)})
    try:
        with extra_time(START_SECONDS):
            graph = FlowGraph(outputs).start()
        yield graph
    finally:
        dataflow.finalize()


def through(graph: FlowGraph, source: FlowData, items: Sequence[Any]) -> list[list[Any]]:
    """Feeds all the items, and then fetches the outputs of each. Any error of the graph is raised."""
    codes = [graph.feed({source: item}) for item in items]
    fetched = [graph.fetch() for _ in items] if not any(codes) else []
    for code in (*codes, *(code for _, code in fetched)):
        if code:
            raise RuntimeError(code.message)
    return [values for values, _ in fetched]


def test_results_equal_direct_calls(device: Device) -> None:
    """A pipeline gives the results of direct calls.

    A result that belongs to another item points at the driver's IPC.
    """
    source = FlowData()
    joined = join.fnode()(*split.fnode()(source))
    items = [random_tensor(rows, 257) for rows in (1, 300, 7, 300, 64, 300)] * 2
    with running(device, [joined, total.fnode()(joined)]) as graph:
        results = [*through(graph, source, items[:6]), *through(graph, source, items[6:][::-1])[::-1]]
        assert graph.statistics()["split"].device_bytes == 2 * sum(item.nbytes for item in items)

    for item, (tensor, number) in zip(items, results, strict=True):
        assert_close(tensor, join(*split(item.double())), dtype=item.dtype)
        assert number == pytest.approx(total(tensor))


def test_compiled_ahead_of_time(device: Device) -> None:
    """A pipeline stage compiled ahead of time.

    A wrong result on every device points at the exporter or at atc.
    """
    if device.supports("cann") and not has_atc():
        pytest.skip("this CANN install has no atc")
    source, weight = FlowData(), random_tensor(64, 64, dtype=torch.float16)
    items = [random_tensor(rows, 64, dtype=torch.float16) for rows in (1, 2, 7)]
    with running(device, [Compiled.fnode(weight).forward(source)]) as graph:  # type: ignore[attr-defined]
        results = through(graph, source, items)

    for item, (result,) in zip(items, results, strict=True):
        assert_close(result, Compiled(weight.double())(item.double()), dtype=torch.float16)


@pytest.mark.exclusive
@pytest.mark.parametrize("depth", by_level(quick=[1, 3], standard=[1, 2, 4]))
def test_speed(device: Device, measure: Measure, depth: int) -> None:
    """Speed of a pipeline.

    Time that grows with size points at the host link, and time that grows with depth at the host's cores.
    """
    source = FlowData()
    last = functools.reduce(lambda output, _: pass_on.fnode()(output), range(depth), source)
    with running(device, [last]) as graph:
        for size in SIZES:
            items = [random_bytes(size) for _ in range(BURST)]
            options: dict[str, Any] = {
                "variant": format_size(size),
                "size": size,
                "clock": "host",
                "peers": False,  # the host's cores and memory set this speed, so a card is not judged by it
                "budget": by_level(0.03, 1.0),
            }
            measure(functools.partial(through, graph, source, items[:1]), **options)
            measure(functools.partial(through, graph, source, items), items=BURST, **options)

            for item, (result,) in zip(items, through(graph, source, items[::-1])[::-1], strict=True):
                assert_same_bytes(result, item)
