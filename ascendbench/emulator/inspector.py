"""Looking into the emulator from a process that runs on it."""

import ctypes
import itertools
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from ascendbench.cann import Cann
from ascendbench.errors import StackError


class Inspector:
    """Counts, lists and fails this process's calls of CANN. Raises StackError outside the emulator."""

    def __init__(self) -> None:
        cann = Cann()
        if not cann.emulated:
            raise StackError(f"{cann.install.home} is not the emulator.", "Run under `ascendbench emulate`.")
        self._library = cann.library("acl_rt")

    def _table(self, function: str) -> Counter[str]:
        row, count = self._library[function], ctypes.c_uint64()
        row.restype = ctypes.c_char_p
        names = itertools.takewhile(bool, (row(index, ctypes.byref(count)) for index in itertools.count()))
        return +Counter({name.decode(): count.value for name in names})

    def calls(self) -> Counter[str]:
        """Counts how often each of CANN's functions has been called."""
        return self._table("ascendbenchEmulatorCounter")

    def live_objects(self) -> Counter[str]:
        """Counts the contexts, streams, allocations and other objects that exist."""
        return self._table("ascendbenchEmulatorLive")

    @contextmanager
    def recording(self) -> Iterator[list[str]]:
        """Yields a list that, once the block has ended, names its calls in order: at most the last 65,536."""
        name_of = self._library["ascendbenchEmulatorCall"]
        name_of.restype, name_of.argtypes = ctypes.c_char_p, [ctypes.c_uint64]
        first = self.calls().total()
        names: list[str] = []
        try:
            yield names
        finally:
            names.extend(name.decode() for name in map(name_of, range(first, self.calls().total())) if name)

    @contextmanager
    def failing(self, function: str | None = None, nth: int = 1, status: int = 507000) -> Iterator[None]:
        """Makes the block's n-th call of `function`, or of any function, do nothing and return `status` or NULL."""
        if nth < 1 or not status:
            raise ValueError(f"nth counts from 1 and status is not 0; got {nth} and {status}")
        plan = self._library["ascendbenchEmulatorFail"]
        plan.restype, plan.argtypes = None, [ctypes.c_char_p, ctypes.c_uint64, ctypes.c_int32]
        plan((function or "").encode(), nth, status)
        try:
            yield
        finally:
            plan(None, 0, 0)
