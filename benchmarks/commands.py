"""Running the product from a benchmark."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

from ascendbench.results import Report, load_report

ASCENDBENCH = (sys.executable, "-m", "ascendbench")


def output_of(*words: str) -> str:
    done = subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode:
        sys.exit(f"{' '.join(words)} exited with {done.returncode}:\n{done.stdout}{done.stderr}")
    return done.stdout


def emulated_python(*words: str) -> str:
    return output_of(*ASCENDBENCH, "emulate", "--", sys.executable, *words)


def timed_run(*words: str) -> tuple[Report, float]:
    """The report of a run that must pass, and the seconds that the command took."""
    with tempfile.TemporaryDirectory() as out:
        began = time.perf_counter()
        output_of(*ASCENDBENCH, "run", f"--out={out}", *words)
        return load_report(Path(out) / "report.json"), time.perf_counter() - began
