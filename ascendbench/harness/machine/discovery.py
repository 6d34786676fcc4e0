"""Listing a target's devices from a child process, since a broken stack may abort or hang whoever loads it."""

import sys
from collections.abc import Mapping
from pathlib import Path

import msgspec

from ascendbench.backends.backend import Backend
from ascendbench.backends.registry import backend_named
from ascendbench.errors import StackError
from ascendbench.harness.encoding import decode_exactly, encode_exactly
from ascendbench.processes.child import Child, read_log
from ascendbench.runtime.inventory import Inventory

_DEADLINE = 300.0  # it is the first process to read CANN, perhaps from a cold network disk


class _Answer(msgspec.Struct):
    inventory: Inventory | None = None
    problem: tuple[str, str] = ("", "")
    """The cause and the fix."""


def discover(backend: Backend, environment: Mapping[str, str], scratch: Path) -> Inventory:
    """Lists the cards that a process with this environment sees. Raises `StackError` if it sees none."""
    if backend.is_host:
        return backend.discover()
    answer_file, log = scratch / "discovery.json", scratch / "discovery.log"
    answer_file.unlink(missing_ok=True)
    with Child(__name__, [backend.name, str(answer_file)], environment, log, fresh=True) as child:
        has_ended = child.wait(_DEADLINE)
    if not answer_file.exists():
        how = child.ending if has_ended else f"gave no answer in {_DEADLINE:.0f} s"
        last_line = read_log(log).rpartition("\n")[2]
        raise StackError(
            f"The process that lists the devices {how}. {last_line}".strip(),
            "Check that the driver works (`npu-smi info` or `nvidia-smi`) and that the toolkit's version fits it.",
        )
    answer: _Answer = decode_exactly(answer_file.read_bytes(), _Answer)
    if answer.inventory is None:
        raise StackError(*answer.problem)
    return answer.inventory


def _main(backend: str, answer_file: str) -> None:
    try:
        answer = _Answer(backend_named(backend).discover())
    except StackError as error:
        answer = _Answer(problem=(error.cause, error.fix))
    Path(answer_file).write_bytes(encode_exactly(answer))


if __name__ == "__main__":
    _main(*sys.argv[1:])
