"""Listing a target's devices from a child process, since a broken stack may abort or hang whoever loads it."""

import os
import platform
import shutil
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ascendbench.cann import Cann
from ascendbench.errors import StackError
from ascendbench.processes.child import Child, read_log
from ascendbench.runtime.inventory import Card, Inventory, take_inventory

_DEADLINE = 90.0


class _Answer(msgspec.Struct):
    inventory: Inventory | None = None
    problem: tuple[str, str] = ("", "")


def discover(backend: str, environment: Mapping[str, str], scratch: Path) -> Inventory:
    if backend == "cpu":
        return Inventory(cards=[Card(id=0, index=0, name=f"CPU ({platform.machine()})")])
    answer_file = scratch / "discover.json"
    answer_file.unlink(missing_ok=True)
    with Child(
        __name__, [backend, str(answer_file)], environment, log := scratch / "discover.log", fresh=True
    ) as child:
        ended = child.wait(_DEADLINE)
    if not answer_file.exists():
        how = child.ending if ended else f"gave no answer in {_DEADLINE:.0f} s"
        raise StackError(
            f"The process that lists the devices {how}. {next(reversed(read_log(log).splitlines()), '')}".strip(),
            "Check that the driver works (`npu-smi info` or `nvidia-smi`) and that the toolkit's version fits it.",
        )
    answer = msgspec.json.decode(answer_file.read_bytes(), type=_Answer)
    if answer.inventory is None:
        raise StackError(*answer.problem)
    return answer.inventory


def _cuda_processes() -> list[tuple[str, int]] | None:
    if not shutil.which("nvidia-smi"):
        return None
    query = ["nvidia-smi", "--query-compute-apps=gpu_uuid,pid", "--format=csv,noheader"]
    rows = (line.partition(", ") for line in subprocess.run(query, capture_output=True, text=True).stdout.splitlines())
    return [(uuid, int(pid)) for uuid, _, pid in rows if pid.isdecimal()]


def _cuda_inventory() -> Inventory:
    users = _cuda_processes()  # before this process could be one of them
    import torch

    if not torch.cuda.is_available():
        built = "" if torch.version.cuda else ", which is built without CUDA"
        raise StackError(
            f"No CUDA device is visible to torch {torch.__version__}{built}.",
            "Install a CUDA build of torch, and check `nvidia-smi` and CUDA_VISIBLE_DEVICES.",
        )
    listed = os.environ.get("CUDA_VISIBLE_DEVICES", "").split(",")
    cards = []
    for index in range(torch.cuda.device_count()):
        facts: Any = torch.cuda.get_device_properties(index)
        named = index < len(listed) and listed[index].strip().isdecimal()
        card = Card(id=int(listed[index]) if named else index, index=index, name=facts.name, serial=f"GPU-{facts.uuid}")
        if hasattr(facts, "pci_bus_id"):
            card.bus_id = f"{facts.pci_domain_id:04x}:{facts.pci_bus_id:02x}:{facts.pci_device_id:02x}.0"
        card.processes = None if users is None else [pid for uuid, pid in users if uuid == card.serial]
        cards.append(card)
    return Inventory(cards=cards, versions={"cuda": torch.version.cuda})


def _main(backend: str, answer_file: str) -> None:
    try:
        answer = _Answer(_cuda_inventory() if backend == "cuda" else take_inventory(Cann()))
    except StackError as error:
        answer = _Answer(problem=(error.cause, error.fix))
    Path(answer_file).write_bytes(msgspec.json.encode(answer))


if __name__ == "__main__":
    _main(*sys.argv[1:])
