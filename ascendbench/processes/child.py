"""Child processes that never outlive their parent."""

import contextlib
import os
import signal
import subprocess
import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

from ascendbench.processes.forks import DESCRIPTORS, Fork, fork_from_server

_KILL_WAIT = 10.0  # a process that is stuck in the driver outlasts even SIGKILL
MAX_LOG_BYTES = 16 << 10

# Reads a pipe that only the parent holds, so it acts in the one case that the parent cannot handle: its own SIGKILL.
_GUARD = 'read -r nothing; kill -s KILL -- "-$0"'


def read_log(path: Path, start: int = 0) -> str:
    """From byte `start`, or the end of that if it is long."""
    with path.open("rb") as file:
        file.seek(max(start, path.stat().st_size - MAX_LOG_BYTES))
        return file.read().decode(errors="replace").strip()


def _spawn(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], output: Sequence[int], keep: Sequence[int]
) -> subprocess.Popen[bytes]:
    # `-m` would put the working directory first on the path, where a user's file could shadow a library.
    start = f"import runpy, sys; sys.path[:] = [*filter(None, sys.path), {str(Path(__file__).parents[2])!r}]; "
    start += f"runpy.run_module({module!r}, run_name='__main__')"
    return subprocess.Popen(
        [sys.executable, "-u", "-c", start, *arguments],
        env={**environment, DESCRIPTORS: ",".join(map(str, keep))},
        stdin=subprocess.DEVNULL,
        stdout=output[0],
        stderr=output[1],
        pass_fds=keep,
        start_new_session=True,
    )


class Child:
    """`python -m MODULE`, in a session of its own so that Ctrl-C reaches only the parent.

    Its output goes to `log`, or else where the parent's goes. It finds the descriptors `keep` through
    `inherited_descriptors`. Unless it must be `fresh`, it comes from the environment's fork server if there is one.
    """

    def __init__(
        self,
        module: str,
        arguments: Sequence[str] = (),
        environment: Mapping[str, str] = os.environ,
        log: Path | None = None,
        keep: Sequence[int] = (),
        fresh: bool = False,
    ) -> None:
        with log.open("ab") if log else contextlib.nullcontext() as file:
            order = module, arguments, environment, [file.fileno()] * 2 if file else [1, 2], keep
            self._process: Fork | subprocess.Popen[bytes] = (not fresh and fork_from_server(*order)) or _spawn(*order)
        self.pid = self._process.pid
        guard, quiet = ["/bin/sh", "-c", _GUARD, str(self.pid)], subprocess.DEVNULL
        self._guard = subprocess.Popen(guard, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True)

    @property
    def status(self) -> int | None:
        """None while it runs; minus the number of a signal that ended it."""
        return self._process.poll()

    @property
    def ending(self) -> str:
        if (status := self.status) is not None and status < 0:
            return f"was killed by signal {-status} ({signal.strsignal(-status)})"
        return "is still running" if status is None else f"exited with status {status}"

    def signal(self, number: int) -> None:
        if self.status is None:
            with contextlib.suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def wait(self, seconds: float) -> bool:
        """Whether it has ended."""
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(seconds)
        return self.status is not None

    def close(self) -> None:
        """Ends it, and whatever it started."""
        if self._guard.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
            self._guard.kill()
            self._guard.communicate()
            self.wait(_KILL_WAIT)

    def __enter__(self) -> "Child":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


def inherited_descriptors() -> list[int]:
    return [int(number) for number in os.environ[DESCRIPTORS].split(",") if number]
