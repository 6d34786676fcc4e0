"""Removing a file or folder after this process has ended, even if it was killed.

For each path, a small shell waits on a pipe. The pipe closes when this process ends, and the shell then removes the
path.
"""

import contextlib
import os
import subprocess
from pathlib import Path
from typing import NamedTuple

_WAIT_THEN_REMOVE = 'read -r nothing; exec rm -rf -- "$0"'


class _Remover(NamedTuple):
    shell: subprocess.Popen[bytes]
    # This must be a bare descriptor, which only the kernel closes. Python would close a file object while it shuts
    # down. The path would then go before torch's own clean-up has run, and torch aborts if its file is missing.
    pipe: int


_removers: dict[Path, _Remover] = {}


def remove_at_exit(path: Path) -> None:
    """Arranges that `path` is removed once this process has ended. Asking twice is harmless."""
    if path in _removers:
        return
    reading, writing = os.pipe()
    try:
        shell = subprocess.Popen(
            ["/bin/sh", "-c", _WAIT_THEN_REMOVE, str(path.absolute())],
            stdin=reading,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,  # so that a signal to this process's group does not end the shell too
        )
    except OSError:
        os.close(writing)
        raise
    finally:
        os.close(reading)
    _removers[path] = _Remover(shell, writing)


def remove_now(path: Path) -> None:
    """Removes a path that was given to `remove_at_exit`, and returns when it has gone."""
    remover = _removers.pop(path, None)
    if remover is None:
        return
    # Closing alone is not enough: a fork of this process may hold the pipe too.
    with contextlib.suppress(BrokenPipeError):
        os.write(remover.pipe, b"\n")
    os.close(remover.pipe)
    remover.shell.wait()


def pending_removals() -> list[Path]:
    """Returns the paths that will be removed when this process ends."""
    return list(_removers)
