"""Reading how much memory is in use, and deciding whether its growth is a leak."""

import ctypes
from collections.abc import Sequence
from typing import Literal, NamedTuple

import psutil

SLACK = 8 << 20
"""Growth of this many bytes in all is never a leak. A pool may take a few huge pages, of 2 MiB each, at any time."""
WINDOWS = 3
"""A leak grows in at least this many windows in a row. A pool or a cache stops growing."""


class _MallocCounts(ctypes.Structure):
    """glibc's `struct mallinfo`. `mallinfo2` has wider fields, but the glibc of many servers is too old for it."""

    _fields_ = [
        (name, ctypes.c_uint32)
        for name in "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost".split()  # noqa: SIM905
    ]


def _malloc_in_use() -> int:
    """Returns the bytes that malloc has handed out, modulo 2**32. It is 0 where the C library does not count them."""
    mallinfo = getattr(ctypes.CDLL(None), "mallinfo", None)
    if mallinfo is None:
        return 0
    mallinfo.restype = _MallocCounts
    counts = mallinfo()
    return int(counts.uordblks + counts.hblkhd)  # from its heaps, and in mappings of their own


class HostMemory(NamedTuple):
    """Two readings of this process's memory, since each misses some leaks.

    Resident memory stays level while malloc hands out memory that was freed earlier. malloc does not know of memory
    that a library maps by itself.
    """

    resident: int
    from_malloc: int

    @classmethod
    def read(cls) -> "HostMemory":
        """Takes both readings now."""
        return cls(psutil.Process().memory_info().rss, _malloc_in_use())

    def growth_since(self, earlier: "HostMemory") -> int:
        """Returns the bytes by which memory has grown, by the reading that shows more."""
        by_malloc = ctypes.c_int32(self.from_malloc - earlier.from_malloc).value  # the counter may have wrapped round
        return max(self.resident - earlier.resident, by_malloc)


def judge_growth(growths: Sequence[int], noise: int) -> Literal["steady", "leak", "undecided"]:
    """Judges the bytes by which memory grew in each window of calls so far. Up to `noise` bytes count as no growth."""
    if any(growth <= noise for growth in growths):
        return "steady"
    return "leak" if len(growths) >= WINDOWS and sum(growths) > SLACK else "undecided"
