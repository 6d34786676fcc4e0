"""What the controller and a worker say to each other: JSON, over a socket pair."""

from multiprocessing.connection import Connection
from typing import Any

import msgspec

from ascendbench.harness.config.settings import Settings
from ascendbench.harness.ranks.store import Cluster
from ascendbench.results.model import Check
from ascendbench.runtime.inventory import Card


class Planned(msgspec.Struct):
    nodeid: str
    check: Check
    timed: bool
    exclusive: bool


class Assignment(msgspec.Struct, tag=True):
    """The first message to a worker."""

    settings: Settings
    backend: str
    selected: list[int]
    """What tests are parametrized over. The same for every worker, so that all collect the same tests."""
    cards: list[Card]
    """What this worker sees, in order."""
    pytest_args: list[str]
    log: str
    cluster: Cluster | None = None


class RunCheck(msgspec.Struct, tag=True):
    nodeid: str
    following: str | None
    """Tells pytest which fixtures to keep."""


class Stop(msgspec.Struct, tag=True):
    pass


class Refused(msgspec.Struct, tag=True):
    """The worker cannot go on. Without a fix, it is the user's arguments that are wrong."""

    cause: str
    fix: str = ""
    details: str = ""


class Collected(msgspec.Struct, tag=True):
    plan: list[Planned]
    problems: list[Check]
    """Files that failed or were skipped as a whole."""
    ids: list[str]
    """Of the checks that were deselected too."""


class Probing(msgspec.Struct, tag=True):
    device: int


class Ready(msgspec.Struct, tag=True):
    memory_mb: dict[int, tuple[int, int]]
    """Free and total."""


class Postpone(msgspec.Struct, tag=True):
    """Moves the running check's deadline."""

    seconds: float


class Done(msgspec.Struct, tag=True):
    check: Check
    timings: dict[str, list[float]] = {}
    """Every sample in seconds, by metric, for pytest-benchmark."""
    output: str = ""
    device_fault: bool = False
    must_restart: bool = False
    """This process must run no more checks."""


ToWorker = Assignment | RunCheck | Stop
FromWorker = Refused | Collected | Probing | Ready | Postpone | Done


def _encodable(value: Any) -> Any:
    """File names and messages may hold lone surrogates, which UTF-8 cannot."""
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_encodable(key): _encodable(item) for key, item in value.items()}
    return [_encodable(item) for item in value] if isinstance(value, list | tuple) else value


def send(connection: Connection, message: ToWorker | FromWorker) -> None:
    try:
        data = msgspec.json.encode(message)
    except UnicodeEncodeError:
        data = msgspec.json.encode(_encodable(msgspec.to_builtins(message)))
    connection.send_bytes(data)


def receive_order(connection: Connection) -> ToWorker:
    order: ToWorker = msgspec.json.decode(connection.recv_bytes(), type=ToWorker)
    return order


def receive_reply(connection: Connection) -> FromWorker:
    reply: FromWorker = msgspec.json.decode(connection.recv_bytes(), type=FromWorker)
    return reply
