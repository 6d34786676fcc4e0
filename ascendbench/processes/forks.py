"""The client's side of the fork server: asking it for a process.

Each process has a connection of its own. The client sends one request, which is JSON with file descriptors beside it.
Two answers come back: the process's id at once, and its exit status when it has ended.
"""

import json
import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence

SERVER = "ASCENDBENCH_FORK_SERVER"
"""The environment variable that holds the name of the server's socket."""
DESCRIPTORS = "ASCENDBENCH_DESCRIPTORS"
"""The environment variable that tells a child the numbers of the file descriptors that it was given."""
MAX_DESCRIPTORS = 250  # Linux passes at most 253 in one message
_ANSWER_SECONDS = 60.0


class Fork:
    """A process that the fork server made. It has the part of `Popen`'s interface that `Child` uses.

    The server is its parent, so only the server can learn its exit status, and sends that over the connection.
    """

    def __init__(self, connection: socket.socket, pid: int) -> None:
        self._connection, self.pid = connection, pid
        self._status: int | None = None

    def poll(self, seconds: float = 0) -> int | None:
        """Returns the exit status, or None if the process is still running after that many seconds."""
        if self._status is None:
            waiting = select.poll()
            waiting.register(self._connection, select.POLLIN)
            if waiting.poll(1e3 * seconds):
                with self._connection:
                    answer = self._connection.recv(64)
                # No answer means that the server has died, and the kernel then kills the server's forks.
                self._status = int(answer) if answer else -signal.SIGKILL
        return self._status

    def wait(self, timeout: float) -> int:
        """Returns the exit status, or raises `subprocess.TimeoutExpired` after `timeout` seconds."""
        status = self.poll(timeout)
        if status is None:
            raise subprocess.TimeoutExpired("a fork", timeout)
        return status


def fork_from_server(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], output: Sequence[int], keep: Sequence[int]
) -> Fork | None:
    """Asks the server that `environment` names for a process that runs `module`.

    Returns None if there is no server or it does not answer. The caller then starts a new interpreter.
    """
    if not environment.get(SERVER) or len(keep) + len(output) > MAX_DESCRIPTORS:
        return None
    request = json.dumps([module, list(arguments), dict(environment), os.getcwd()]).encode()
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        connection.settimeout(_ANSWER_SECONDS)
        connection.connect(f"\0{environment[SERVER]}")
        socket.send_fds(connection, [request], [*output, *keep])
        return Fork(connection, int(connection.recv(64)))
    except (OSError, ValueError):
        connection.close()
        return None
