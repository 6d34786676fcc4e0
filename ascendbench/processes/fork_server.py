"""A process that does the slow imports once, and then forks a child for each request.

Importing torch and torch_npu takes many seconds, and a fork takes milliseconds. The server must never open a device,
because a fork cannot use the driver state of its parent. `forks.py` is the client's side.
"""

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
    """Runs a server that has imported `modules`, and yields the variables that make a `Child` use it.

    If the imports fail or take more than `seconds`, it yields no variables. Children then start as new interpreters,
    and show the cause themselves.
    """
    name = f"ascendbench-{uuid.uuid4().hex}"
    ours, theirs = socket.socketpair()
    with ours, contextlib.ExitStack() as stack:
        with theirs:  # once our copy is closed, the server's death ends the wait below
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
    """Turns this fork into the process that the request describes, runs its module, and exits."""
    status: object = 1
    try:
        os.setsid()
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)  # the kernel kills this process if the server dies
        # The child tells its id itself, after setsid. The client ends it by its process group, which exists only now.
        with connection:
            connection.send(b"%d" % os.getpid())
        module, arguments, environment, folder = json.loads(request)
        output, errors, *kept = descriptors
        for received, standard in ((output, 1), (errors, 2)):
            os.dup2(received, standard)
            os.close(received)
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(environment, **{DESCRIPTORS: ",".join(map(str, kept))})
        sys.argv[1:] = arguments
        runpy.run_module(module, run_name="__main__")
        status = 0
    except SystemExit as ending:
        status = ending.code or 0
    except BaseException:
        traceback.print_exc()
    finally:
        # A normal shutdown of an interpreter with torch costs a second. Only the exit handlers matter, so they run.
        atexit._run_exitfuncs()
        os._exit(status if isinstance(status, int) else 1)


def _is_our_user(connection: socket.socket) -> bool:
    """Any user can connect to an abstract address, and a request runs code, so the kernel is asked who it is."""
    _, user, _ = struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))
    return bool(user == os.geteuid())


def _report_ended_children(children: dict[int, socket.socket]) -> None:
    """Sends the exit status of each child that has ended to the client that asked for it."""
    while children:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if not pid:
            return
        # The client may have gone. A process that an import started is not among `children`.
        with contextlib.suppress(OSError, KeyError), children.pop(pid) as connection:
            connection.send(b"%d" % os.waitstatus_to_exitcode(status))


def _serve(listener: socket.socket) -> NoReturn:
    children: dict[int, socket.socket] = {}
    # One thread waits for requests and for children's ends alike, since forking beside other threads is not safe.
    # Python writes to `waker` when a signal arrives, but only for a signal that has a handler.
    woken, waker = socket.socketpair()
    waker.setblocking(False)
    signal.set_wakeup_fd(waker.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    while True:
        readable, _, _ = select.select([listener, woken], [], [])
        if woken in readable:
            woken.recv(4096)
            _report_ended_children(children)
        if listener in readable:
            connection, _ = listener.accept()
            if not _is_our_user(connection):
                connection.close()
                continue
            request, descriptors, _, _ = socket.recv_fds(connection, _MAX_REQUEST_BYTES, MAX_DESCRIPTORS)
            pid = os.fork()
            if pid == 0:
                # The child drops all that is the server's. If it kept another client's connection open, that client
                # would not notice the server's death.
                signal.set_wakeup_fd(-1)
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                for each in (listener, woken, waker, *children.values()):
                    each.close()
                _become_child(request, descriptors, connection)
            children[pid] = connection
            for descriptor in descriptors:
                os.close(descriptor)


def _main(name: str, *modules: str) -> None:
    gc.disable()  # collecting during the imports would only take time
    for module in modules:
        importlib.import_module(module)
    gc.freeze()  # a child's collector then leaves these objects alone, so their pages stay shared
    gc.enable()
    listener = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    listener.bind(f"\0{name}")  # an abstract address has no file that could be left behind
    listener.listen()
    with socket.socket(fileno=inherited_descriptors()[0]) as parent:
        parent.send(b"1")  # ready
    _serve(listener)


if __name__ == "__main__":
    _main(*sys.argv[1:])
