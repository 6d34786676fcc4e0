"""Prints each figure beside its target, and exits with 1 if any misses."""

import argparse
import importlib
import os
import subprocess
import sys

from ascendbench.emulator.machine import VARIABLE
from benchmarks.commands import ASCENDBENCH

os.environ.update(ORT_DISABLE_TELEMETRY="1", TORCH_DEVICE_BACKEND_AUTOLOAD="0")
NAMES = (
    "start_up",
    "empty_checks",
    "quick_run",
    "runtime_calls",
    "casts",
    "minilm",
    "model_run",
    "model_replay",
    "handles",
    "pipelines",
    "collectives",
    "large_fleet",
    "many_hosts",
    "long_history",
    "probe_cost",
    "large_logs",
    "large_page",
)
REHEARSAL = "host_work"
"""It takes longer than all the others together, so it runs only when named, as `make rehearsal` does."""


def all_met(name: str) -> bool:
    module = importlib.import_module(f"benchmarks.{name}")
    if getattr(module, "EMULATED", False) and VARIABLE not in os.environ:
        command = [*ASCENDBENCH, "emulate", "--", sys.executable, "-m", "benchmarks", name]
        return not subprocess.call(command, env={**os.environ, **getattr(module, "VARIABLES", {})})
    met = True
    for figure in module.measure():
        print(figure, flush=True)
        met &= figure.met
    return met


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (default: all); {REHEARSAL}")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - {*NAMES, REHEARSAL}:
        parser.error(f"there is no benchmark {unknown.pop()}")
    missed = [name for name in names if not all_met(name)]
    return 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
