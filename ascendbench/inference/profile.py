"""Measuring a loaded model on a workload's inputs."""

import collections
import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from ascendbench.errors import InputError
from ascendbench.inference.accuracy import Error
from ascendbench.inference.operands import Array
from ascendbench.inference.session import AclInference
from ascendbench.inference.workload import Workload

STAGES = ("upload", "execute", "download", "end to end")


@dataclass
class Profile:
    samples: int = 0
    shapes: list[list[int]] = field(default_factory=list)
    """Of the last sample's inputs."""
    milliseconds: list[tuple[float, ...]] = field(default_factory=list)
    """For each call, by stage."""
    items: int = 0
    """An item is a row of the first input."""
    pipelined_seconds: float = 0.0
    errors: list[Error] = field(default_factory=list)
    """The worst of each output."""
    tolerances: list[float] = field(default_factory=list)

    def latency(self) -> dict[str, dict[str, float]]:
        return {
            stage: {"mean": float(column.mean()), **{f"p{p}": float(np.percentile(column, p)) for p in (50, 90, 99)}}
            for stage, column in zip(STAGES, np.array(self.milliseconds).T, strict=True)
        }

    def throughput(self) -> dict[str, float]:
        """Items a second."""
        seconds = dict(zip(STAGES, np.sum(self.milliseconds, axis=0) / 1e3, strict=True))
        spans = {
            "execute": seconds["execute"],
            "end to end": seconds["end to end"],
            "pipelined": self.pipelined_seconds,
        }
        return {name: float(self.items / span) for name, span in spans.items()}


def profile(
    session: AclInference, workload: Workload, loop: int, warmup: int, keep: Callable[[str, list[Array]], None]
) -> Profile:
    """Each sample is run `loop` times by itself, and as often in a pipeline. `keep` gets its name and outputs."""
    found = Profile()
    for name, inputs in workload.samples():
        shapes = [list(each.shape) for each in inputs]
        try:
            outputs = session(inputs)
        except (ValueError, TypeError) as error:
            raise InputError(f"{name}: {error}" if name != "generated" else str(error)) from error
        if shapes != found.shapes:
            collections.deque(session.pipeline([inputs] * warmup), maxlen=0)
        for _ in range(loop):
            began = time.perf_counter()
            outputs = session(inputs)
            found.milliseconds.append((*session.timing, 1e3 * (time.perf_counter() - began)))
        began = time.perf_counter()
        collections.deque(session.pipeline(itertools.repeat(inputs, loop)), maxlen=0)
        found.pipelined_seconds += time.perf_counter() - began

        found.samples, found.shapes = found.samples + 1, shapes
        found.items += loop * (shapes[0] or [1])[0]
        keep(name, outputs)
        if workload.has_reference:
            errors = workload.errors(inputs, outputs)
            found.errors = [
                max(pair, key=lambda error: error.relative) for pair in zip(errors, found.errors or errors, strict=True)
            ]
            found.tolerances = list(map(workload.tolerance, outputs))
    return found
