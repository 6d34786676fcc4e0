"""Calls through ascendbench.runtime over the same C functions called bare, and an emulated copy over a memmove."""

import ctypes
from collections.abc import Iterator

from ascendbench.cann import Cann
from ascendbench.runtime import Runtime
from benchmarks.figures import Figure
from benchmarks.pairs import ratio, timer

EMULATED = True
LARGE = 64 << 20

# Ours, and the bare call, which has its argument types declared and its status ignored.
CALLS = {
    "stream.synchronize()": "aclrtSynchronizeStream(queue)",
    "event.synchronize()": "aclrtSynchronizeEvent(mark)",
    "event.record(stream)": "aclrtRecordEvent(mark, queue)",
    "buffer.fill(0)": "aclrtMemset(to, 64, 0, 64)",
    "buffer.copy_from(pinned)": "aclrtMemcpy(to, 64, start, 64, 1)",
    "buffer.copy_from(pinned, stream=stream)": "aclrtMemcpyAsync(to, 64, start, 64, 1, queue)",
}


def measure() -> Iterator[Figure]:
    with Runtime() as runtime, runtime.context() as context:
        stream, event, buffer, pinned = context.stream(), context.event(), context.allocate(64), context.pinned(64)
        large, source = context.allocate(LARGE), context.pinned(LARGE)
        names: dict[str, object] = {
            name: Cann().unchecked(name) for name in (call.partition("(")[0] for call in CALLS.values())
        }
        names.update(stream=stream, event=event, buffer=buffer, pinned=pinned, large=large, source=source)
        names.update(queue=stream.handle, mark=event.handle, to=buffer.address, start=pinned.address)
        for ours, bare in CALLS.items():
            wait = "stream.synchronize()"
            value, note = ratio(timer(ours, 1000, names, wait), timer(bare, 1000, names, wait))
            yield Figure(f"{ours} over bare ctypes", value, most=2, note=note)

        names.update(memmove=ctypes.memmove, LARGE=LARGE)
        baseline = timer("memmove(large.address, source.address, LARGE)", 1, names)
        for kind, ours in {
            "blocking": "large.copy_from(source)",
            "queued": "large.copy_from(source, stream=stream); stream.synchronize()",
        }.items():
            value, note = ratio(timer(ours, 1, names), baseline)
            yield Figure(f"emulated 64 MiB copy, {kind}, over memmove", value, most=1.5, note=note)
