"""Making calls in the right context. ACL keeps a current context for each thread, and most calls act on that one."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from ascendbench.cann import CannError, structs
from ascendbench.cann.calls import Calls
from ascendbench.runtime.resources import Resource, run_all

_Made = TypeVar("_Made", bound=Resource)
_WRONG_CONTEXT = (structs.ACL_ERROR_RT_CONTEXT_NULL, structs.ACL_ERROR_RT_STREAM_CONTEXT)
_TIME_OUTS = (structs.ACL_ERROR_RT_STREAM_SYNC_TIMEOUT, structs.ACL_ERROR_RT_EVENT_SYNC_TIMEOUT)


def current_handle(calls: Calls) -> int:
    """Returns the calling thread's context, or 0 if it has none."""
    try:
        return int(calls.aclrtGetCurrentContext())
    except CannError as error:
        if error.code != structs.ACL_ERROR_RT_CONTEXT_NULL:
            raise
        return 0


def handle_to_return_to(calls: Calls, index: int) -> int:
    """Returns the context that the thread should be left in after a call, or 0 if any will do.

    torch_npu adopts whichever context it finds. So beside it, a thread that has none is given the device's default
    context, which lasts, and is not left in one that may be closed.
    """
    handle = current_handle(calls)
    if handle or "torch_npu" not in sys.modules:
        return handle
    calls.aclrtSetDevice(index)
    return current_handle(calls)


def milliseconds(timeout: float) -> int:
    """Converts a time-out from seconds. It rounds up, since ACL refuses 0."""
    if not 0 <= timeout <= 2e6:
        raise ValueError(f"a timeout is None, or from 0 to 2,000,000 seconds, not {timeout!r}")
    return max(1, math.ceil(timeout * 1000))


@contextlib.contextmanager
def closing_on_error(resource: Resource) -> Iterator[None]:
    """Closes the resource if the block raises, and lets that first error go on."""
    try:
        yield
    except BaseException:
        with contextlib.suppress(Exception):
            resource.close()
        raise


class Scope(Resource):
    """The part of a context that its objects need."""

    index: int

    def __init__(self, parent: Resource | None, calls: Calls, handle: int) -> None:
        super().__init__(parent, handle)
        self._calls = calls

    @property
    def handle(self) -> int:
        """Returns the `aclrtContext`, for other code that calls ACL."""
        return self._live()

    def make_current(self) -> None:
        """Binds the calling thread to it. That is for other code that calls ACL, and for speed."""
        self._calls.aclrtSetCurrentContext(self._live())

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        """Binds the calling thread to it for a while. ACL cannot unbind, so a thread that had no context keeps it."""
        handle, before = self._live(), handle_to_return_to(self._calls, self.index)
        if before != handle:
            self._calls.aclrtSetCurrentContext(handle)
        try:
            yield
        except BaseException:
            if before not in (0, handle):
                self._calls.unchecked("aclrtSetCurrentContext")(before)
            raise
        if before not in (0, handle):
            self._calls.aclrtSetCurrentContext(before)

    def _call(self, name: str, *arguments: Any) -> Any:
        try:
            with self.current():
                return getattr(self._calls, name)(*arguments)
        except CannError as error:
            if error.code in _TIME_OUTS:
                raise TimeoutError(str(error)) from error
            raise

    def _retry(self, status: int, name: str, *arguments: Any) -> None:
        """Frequent calls are tried as the thread stands. This takes over if ACL refuses one."""
        error = self._calls.error(name, status)
        if status not in _WRONG_CONTEXT:
            raise error
        self._call(name, *arguments)

    def _despite_errors(self, release: Callable[[], object]) -> None:
        """Runs it in this context even if the first attempt to switch fails, so that nothing is left behind."""
        with contextlib.ExitStack() as stack:

            def switch() -> None:
                try:
                    stack.enter_context(self.current())
                except CannError:
                    self._calls.unchecked("aclrtSetCurrentContext")(self._handle)
                    raise

            run_all([switch, release])

    def _give_back(self, name: str, *arguments: Any) -> None:
        self._despite_errors(lambda: getattr(self._calls, name)(*arguments))

    def _make(self, wrap: Callable[["Scope", int], _Made], name: str, *arguments: Any) -> _Made:
        with contextlib.ExitStack() as stack:
            with self.current():
                made = wrap(self, getattr(self._calls, name)(*arguments))
                stack.enter_context(closing_on_error(made))
            return made
