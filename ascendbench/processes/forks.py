"""Asking a fork server for a process. The request is JSON, with file descriptors beside it."""

import json
import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping, Sequence

SERVER = "ASCENDBENCH_FORK_SERVER"
DESCRIPTORS = "ASCENDBENCH_DESCRIPTORS"
MAX_DESCRIPTORS = 250
_ANSWER_SECONDS = 60.0


class Fork:
    """Like a `Popen`. The server is its parent, and tells of its end."""

    def __init__(self, connection: socket.socket, pid: int) -> None:
        self._connection, self.pid = connection, pid
        self._status: int | None = None

    def poll(self, seconds: float = 0) -> int | None:
        if self._status is None:
            waiting = select.poll()
            waiting.register(self._connection, select.POLLIN)
            if waiting.poll(1e3 * seconds):
                with self._connection:
                    self._status = int(self._connection.recv(64) or -signal.SIGKILL)  # it dies with the server
        return self._status

    def wait(self, timeout: float) -> int:
        if (status := self.poll(timeout)) is None:
            raise subprocess.TimeoutExpired("a fork", timeout)
        return status


def fork_from_server(
    module: str, arguments: Sequence[str], environment: Mapping[str, str], output: Sequence[int], keep: Sequence[int]
) -> Fork | None:
    """None if there is no server, or it does not answer."""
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
