"""Child processes that never outlive their run."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

_KILL_WAIT = 10.0  # a process that is stuck in the driver outlasts even SIGKILL
MAX_LOG_BYTES = 16 << 10

# Reads a pipe that only the parent holds, so it acts in the one case that the parent cannot handle: its own SIGKILL.
_GUARD = 'read -r nothing; kill -s KILL -- "-$0"'


def read_log(path: Path, start: int = 0) -> str:
    """From byte `start`, or the end of that if it is long."""
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - MAX_LOG_BYTES))
        return file.read().decode(errors="replace").strip()


def python_command(module: str, arguments: Sequence[str]) -> list[str]:
    """`-m` would put the working directory first on the path, where a user's file could shadow a library."""
    start = f"import runpy, sys; sys.path[:] = [*filter(None, sys.path), {str(Path(__file__).parents[2])!r}]; "
    return [sys.executable, "-u", "-c", f"{start}runpy.run_module({module!r}, run_name='__main__')", *arguments]


def describe_ending(status: int | None) -> str:
    if status is not None and status < 0:
        return f"was killed by signal {-status} ({signal.strsignal(-status)})"
    return f"exited with status {status}"


class Child:
    """`python -m MODULE`, in a session of its own so that Ctrl-C reaches only the parent, with its output in `log`."""

    def __init__(
        self, module: str, arguments: Sequence[str], environment: Mapping[str, str], log: Path, keep: Sequence[int] = ()
    ) -> None:
        self.log = log
        with log.open("ab") as output:
            self._process = subprocess.Popen(
                python_command(module, arguments),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=keep,
                start_new_session=True,
            )
        guard = ["/bin/sh", "-c", _GUARD, str(self._process.pid)]
        quiet = subprocess.DEVNULL
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    @property
    def ending(self) -> str:
        return describe_ending(self._process.returncode)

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
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
            self._guard.kill()
            self._guard.communicate()
            self.wait(_KILL_WAIT)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
