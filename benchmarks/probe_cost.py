"""`probe` on 8 emulated devices, and on a driver that never answers."""

import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.commands import ASCENDBENCH
from benchmarks.figures import Figure

HANGING_DRIVER = "#include <unistd.h>\nint dcmi_init(void) { for (;;) pause(); }\n"


def cpu_seconds() -> float:
    def used() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = used()
    subprocess.run([*ASCENDBENCH, "probe", "--emulator-devices=8", "--deadline=60"], capture_output=True, check=True)
    return used() - before


def measure() -> Iterator[Figure]:
    cpu_seconds()  # builds the emulator
    yield Figure("probe on 8 devices, seconds of CPU", statistics.median(cpu_seconds() for _ in range(5)), most=2)
    with tempfile.TemporaryDirectory() as folder:
        compile = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", str(Path(folder, "libdcmi.so"))]
        subprocess.run(compile, input=HANGING_DRIVER, text=True, check=True)
        began = time.perf_counter()
        words = [*ASCENDBENCH, "probe", "--target=npu"]
        done = subprocess.run(words, env={"LD_LIBRARY_PATH": folder}, capture_output=True, text=True)
        seconds = time.perf_counter() - began
    if "hangs" not in done.stdout:
        raise RuntimeError(f"probe did not meet the hanging driver: {done.stdout}{done.stderr}")
    yield Figure("probe when the driver hangs, seconds", seconds, most=5)
