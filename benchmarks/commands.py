"""Running the product from a benchmark."""

import contextlib
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil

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


@contextlib.contextmanager
def peak_memory() -> Iterator[list[int]]:
    """The list's one item ends up as the most resident bytes that any one descendant had."""
    peak, stop = [0], threading.Event()

    def watch() -> None:
        while not stop.wait(0.2):
            for child in psutil.Process().children(recursive=True):
                with contextlib.suppress(OSError, IndexError):
                    kibibytes = Path(f"/proc/{child.pid}/status").read_text().partition("VmHWM:")[2].split()[0]
                    peak[0] = max(peak[0], int(kibibytes) << 10)

    with ThreadPoolExecutor(1) as pool:
        pool.submit(watch)
        try:
            yield peak
        finally:
            stop.set()
