"""Ending a run in good order when it is told to stop."""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def interruptible() -> Iterator[Callable[[], None]]:
    """Makes the first SIGINT, SIGTERM or SIGHUP raise KeyboardInterrupt.

    Later ones are ignored, so that the workers are ended and the reports are written. So are all that come after a call
    of the function that this yields.
    """
    armed = True

    def disarm() -> None:
        nonlocal armed
        armed = False

    def interrupt(*_: object) -> None:
        if armed:
            disarm()
            raise KeyboardInterrupt

    numbers = [signal.SIGINT, signal.SIGTERM]
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # as under nohup
        numbers.append(signal.SIGHUP)
    in_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, interrupt) for number in numbers if in_main}
    try:
        yield disarm
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
