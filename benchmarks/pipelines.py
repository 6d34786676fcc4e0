"""A three-stage graph on the emulator: against pickled arrays in queues, with stages that wait, and over many items."""

import itertools
import multiprocessing
import time
import timeit
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import psutil
import torch

from ascendbench import dataflow
from benchmarks.figures import Figure
from benchmarks.pairs import ratio, timer

EMULATED = True


@dataflow.npu_model
def stage(x: torch.Tensor) -> torch.Tensor:
    if x.dtype == torch.int8:
        time.sleep(0.01)
    return x


@dataflow.pyflow
def host_stage(item: Any) -> Any:
    time.sleep(0.01)
    return item


def relay(source: Any, target: Any) -> None:
    while True:
        target.put(source.get())


def chain(node: Any) -> tuple[dataflow.FlowGraph, Callable[[Any, int], float]]:
    """Three of the node in a row, and a function that sends an item through so often and gives the items a second."""
    source = dataflow.FlowData()
    graph = dataflow.FlowGraph([node.fnode()(node.fnode()(node.fnode()(source)))])

    def rate(item: Any, count: int) -> float:
        began = time.perf_counter()
        with ThreadPoolExecutor(1) as pool:
            pool.submit(lambda: [graph.feed({source: item}) for _ in range(count)])
            assert not any(graph.fetch()[1] for _ in range(count))
        return count / (time.perf_counter() - began)

    return graph, rate


def measure() -> Iterator[Figure]:
    spawn = multiprocessing.get_context("spawn")
    queues = [spawn.Queue() for _ in range(4)]
    for pair in itertools.pairwise(queues):
        spawn.Process(target=relay, args=pair, daemon=True).start()
    dataflow.init({"device": "npu:0"})
    graph, rate = chain(stage)
    with graph:

        def resident() -> int:
            return sum(psutil.Process(pid).memory_info().rss for pid in [None, *graph.process_ids().values()])

        names = {"queues": queues, "tensor": torch.randn(4096, 4096), "rate": rate}
        pickled = timer("queues[0].put(tensor.numpy()); queues[-1].get()", 1, names)
        value, note = ratio(timer("rate(tensor, 1)", 1, names), pickled, 15)
        yield Figure("64 MiB through three stages, times faster than pickled", 1 / value, least=5, note=note)
        yield Figure("bytes through the host at the middle stage", graph.statistics()["stage#2"].host_bytes, most=0)
        note = f"A loop that only waits gives {200 / timeit.timeit(lambda: time.sleep(0.01), number=200):.1f}."
        value = rate(torch.ones(8, dtype=torch.int8), 500)
        yield Figure("three device stages of 10 ms, items a second", value, least=90, note=note)
        rate(item := torch.ones(1 << 15), 10_000)  # a device stage grows by 3 MiB over its first 9,000 items
        before = resident()
        rate(item, 10_000)
        yield Figure("growth over a further 10,000 items of 128 KiB, MiB", (resident() - before) / 2**20, most=4)
    graph, rate = chain(host_stage)
    with graph:
        yield Figure("three host stages of 10 ms, items a second", rate(1, 500), least=90, note=note)
