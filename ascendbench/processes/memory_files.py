"""Files that live in memory and have no path, for sharing between processes."""

import ctypes
import os

_MFD_CLOEXEC = 1


def new_memory_file(name: str) -> int:
    """Makes an empty file and gives its descriptor. `name` shows only in /proc. Raises OSError if the host cannot.

    It calls the C library itself, because conda's builds of Python have no `os.memfd_create`.
    """
    descriptor: int = ctypes.CDLL(None, use_errno=True).memfd_create(name.encode(), _MFD_CLOEXEC)
    if descriptor < 0:
        code = ctypes.get_errno()
        raise OSError(code, os.strerror(code))
    return descriptor
