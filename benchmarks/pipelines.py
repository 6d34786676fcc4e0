"""A three-stage graph on the emulator: against pickled arrays in queues, with stages that wait, and over many items."""

import itertools
import multiprocessing
import time
from collections.abc import Iterator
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


def relay(source: Any, target: Any) -> None:
    while True:
        target.put(source.get())


def measure() -> Iterator[Figure]:
    spawn = multiprocessing.get_context("spawn")
    queues = [spawn.Queue() for _ in range(4)]
    for pair in itertools.pairwise(queues):
        spawn.Process(target=relay, args=pair, daemon=True).start()
    dataflow.init({"device": "npu:0"})
    source = dataflow.FlowData()
    with dataflow.FlowGraph([stage.fnode()(stage.fnode()(stage.fnode()(source)))]) as graph:

        def rate(item: torch.Tensor, count: int) -> float:
            began = time.perf_counter()
            with ThreadPoolExecutor(1) as pool:
                pool.submit(lambda: [graph.feed({source: item}) for _ in range(count)])
                assert not any(graph.fetch()[1] for _ in range(count))
            return count / (time.perf_counter() - began)

        def resident() -> int:
            return sum(psutil.Process(pid).memory_info().rss for pid in [None, *graph.process_ids().values()])

        names = {"queues": queues, "tensor": torch.randn(4096, 4096), "rate": rate}
        pickled = timer("queues[0].put(tensor.numpy()); queues[-1].get()", 1, names)
        value, note = ratio(timer("rate(tensor, 1)", 1, names), pickled, 15)
        yield Figure("64 MiB through three stages, times faster than pickled", 1 / value, least=5, note=note)
        yield Figure("bytes through the host at the middle stage", graph.statistics()["stage#2"].host_bytes, most=0)
        yield Figure("three stages of 10 ms, items a second", rate(torch.ones(8, dtype=torch.int8), 500), least=90)
        rate(item := torch.ones(1 << 15), 2000)
        before = resident()
        rate(item, 10_000)
        yield Figure("growth over 10,000 items of 128 KiB, MiB", (resident() - before) / 2**20, most=4)
