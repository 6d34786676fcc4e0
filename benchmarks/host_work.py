"""The rehearsal, and the host's work in it: what each further card adds, and what a run needs once."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks import host_work_plugin
from benchmarks.commands import ASCENDBENCH
from benchmarks.figures import Figure

# What a card would run: its sizes, and a new interpreter for each process.
_AS_ON_A_CARD = ("--emulator-sizes=card", "--emulator-start=spawn", "--emulator-clock=modelled")


def _lines_of(name: str, *words: str) -> list[dict[str, Any]]:
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "work")
        # One thread, as in the images of vLLM.
        variables = {host_work_plugin.FILE: str(file), "OMP_NUM_THREADS": "1", "PYTHONPATH": str(Path.cwd())}
        command = [*ASCENDBENCH, "run", f"--out=reports/rehearsal-{name}", *_AS_ON_A_CARD, *words]
        if status := subprocess.call([*command, "-p", host_work_plugin.__name__], env=os.environ | variables):
            sys.exit(f"The rehearsal exited with {status}.")
        return [json.loads(line) for line in file.read_text().splitlines()]


def figures_of(of_worker: list[dict[str, Any]], of_ranks: list[dict[str, Any]]) -> Iterator[Figure]:
    """Each card has a worker, and later a rank. Only the first card's worker runs the checks of software."""
    ranks = [line for line in of_ranks if line["rank"] is not None]
    of_a_card = [
        line for line in [*of_worker, *ranks] if "software" not in line["markers"] and line["rank"] in (None, "0")
    ]
    starts = sum(line["seconds"] for line in of_a_card if line["name"] == "start")
    seconds = sum(line["seconds"] for line in of_a_card) - starts
    once = sum(line["once_seconds"] for line in [*of_worker, *ranks])
    software = sum(line["seconds"] for line in of_worker if "software" in line["markers"])
    in_turns = sum(line["seconds"] for line in of_a_card if "exclusive" in line["markers"])
    note = (
        f"Of those, {in_turns:.1f} are in exclusive checks. Starting its two processes takes {starts:.1f} more. "
        f"Once a run, the references take {once:.1f} and the checks of software {software:.1f}."
    )
    yield Figure("host's work for each further card, CPU seconds", seconds, most=40, note=note)
    note = f"The process that computes a reference has {max(line['once_bytes'] for line in of_worker) / 2**30:.2f}."
    most_bytes = max(line["bytes"] for line in of_a_card)
    yield Figure("host's memory for each further card, GiB", most_bytes / 2**30, most=2, note=note)


def measure() -> Iterator[Figure]:
    of_worker = _lines_of("worker", "--emulator-devices=1", "--duration=10s", "--")
    of_ranks = _lines_of("ranks", "--emulator-devices=2", "--", "-k", "mesh or tensor_parallel")
    # The default run has no burn, and the ranks' work is taken from the run that has two.
    of_worker = [line for line in of_worker if line["rank"] is None and "burn/" not in line["name"]]
    yield from figures_of(of_worker, of_ranks)
