"""Child processes that never outlive their run."""

import contextlib
import ctypes
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_PARENT = "ASCENDBENCH_PARENT"
_PR_SET_PDEATHSIG = 1
_KILL_WAIT = 10.0  # a process that is stuck in the driver outlasts even SIGKILL
MAX_LOG_BYTES = 16 << 10


def die_with_parent() -> None:
    """For the child to call first. It covers the one case in which the parent cannot clean up: SIGKILL."""
    ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    if str(os.getppid()) != os.environ.pop(_PARENT):
        os._exit(1)


def read_log(path: Path, start: int = 0) -> str:
    """From byte `start`, or the end of that if it is long."""
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - MAX_LOG_BYTES))
        return file.read().decode(errors="replace").strip()


class Child:
    """`python -m MODULE`, in a session of its own so that Ctrl-C reaches only the parent, with its output in `log`."""

    def __init__(
        self, module: str, arguments: Sequence[str], environment: Mapping[str, str], log: Path, keep: Sequence[int] = ()
    ) -> None:
        self.log = log
        # `-m` would put the working directory first on the path, where a user's file could shadow a library.
        root = str(Path(__file__).parents[2])
        start = f"import runpy, sys; sys.path[:] = [*filter(None, sys.path), {root!r}]; "
        start += f"runpy.run_module({module!r}, run_name='__main__')"
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", start, *arguments],
                env={**environment, _PARENT: str(os.getpid())},
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=keep,
                start_new_session=True,
            )
        self._closed = False

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def ending(self) -> str:
        status = self._process.returncode
        if status is not None and status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"

    def last_words(self) -> str:
        return next(reversed(read_log(self.log).splitlines()), "")

    def signal(self, number: int) -> None:
        self._process.send_signal(number)

    def wait(self, seconds: float) -> bool:
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return not self.alive

    def close(self) -> None:
        """Ends it, and whatever it started."""
        if not self._closed:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._closed = True
            self.wait(_KILL_WAIT)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
