"""A process that imports torch once, opens no device, and forks a child for each request of its own user."""

import atexit
import contextlib
import ctypes
import gc
import importlib
import json
import os
import runpy
import select
import signal
import socket
import struct
import sys
import traceback
import uuid
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NoReturn

from ascendbench.processes.child import Child, inherited_descriptors
from ascendbench.processes.forks import DESCRIPTORS, MAX_DESCRIPTORS, SERVER

_MAX_REQUEST_BYTES = 1 << 20
_PR_SET_PDEATHSIG = 1


@contextlib.contextmanager
def fork_server(
    modules: Sequence[str], environment: Mapping[str, str], log: Path, seconds: float
) -> Iterator[dict[str, str]]:
    """Gives what to add to children's environment: nothing if the imports fail, so that a child shows why they do."""
    name = f"ascendbench-{uuid.uuid4().hex}"
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        with theirs:
            stack.enter_context(Child(__name__, [name, *modules], environment, log, [theirs.fileno()], fresh=True))
        ours.settimeout(seconds)
        try:
            ready = ours.recv(1)
        except OSError:
            ready = b""
        if not ready:
            stack.close()
        yield {SERVER: name} if ready else {}


def _become_child(request: bytes, descriptors: list[int], connection: socket.socket) -> NoReturn:
    status: object = 1
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        with connection:  # only now does a process group of this number exist
            connection.send(b"%d" % os.getpid())
        module, arguments, environment, folder = json.loads(request)
        for number in (1, 2):
            os.dup2(descriptors[number - 1], number)
            os.close(descriptors[number - 1])
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment, **{DESCRIPTORS: ",".join(map(str, descriptors[2:]))})
        sys.argv[1:] = arguments
        runpy.run_module(module, run_name="__main__")
        status = 0
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        atexit._run_exitfuncs()
        os._exit(status if isinstance(status, int) else 1)  # taking the interpreter apart would cost a second


def _is_our_user(connection: socket.socket) -> bool:
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _serve(listener: socket.socket) -> NoReturn:
    children: dict[int, socket.socket] = {}
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        readable, _, _ = select.select([listener, woken], [], [])
        if woken in readable:
            woken.recv(4096)
            while children and (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with contextlib.suppress(OSError, KeyError), children.pop(ended[0]) as connection:
                    connection.send(b"%d" % os.waitstatus_to_exitcode(ended[1]))
        if listener in readable:
            connection, _ = listener.accept()
            if not _is_our_user(connection):
                connection.close()
                continue
            request, descriptors, _, _ = socket.recv_fds(connection, _MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
            if not (pid := os.fork()):
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, woken, waker, *children.values()):
                    each.close()
                _become_child(request, descriptors, connection)
            children[pid] = connection
            for descriptor in descriptors:
                os.close(descriptor)


def _main(name: str, *modules: str) -> None:
    gc.disable()
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # so that a child's collections neither scan nor copy all of that
    gc.enable()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"\0{name}")
    listener.listen()
    with socket.socket(fileno=inherited_descriptors()[0]) as parent:
        parent.send(b"1")
    _serve(listener)


if __name__ == "__main__":
    _main(*sys.argv[1:])
