"""Removing a file or folder when this process ends, however it does."""

import subprocess
from pathlib import Path

_SCRIPT = 'read -r nothing; rm -rf -- "$0"'
_waiting: dict[Path, subprocess.Popen[bytes]] = {}


def remove_at_exit(path: Path) -> None:
    if path not in _waiting:
        quiet = subprocess.DEVNULL
        command = ["/bin/sh", "-c", _SCRIPT, str(path.absolute())]
        _waiting[path] = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, start_new_session=True
        )


def remove_now(path: Path) -> None:
    if janitor := _waiting.pop(path, None):
        janitor.communicate(b"\n")


def removals() -> list[Path]:
    return list(_waiting)
