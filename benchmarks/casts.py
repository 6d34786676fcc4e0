"""The dtypes suite: its time at `quick`, and the time and memory of its sweep over every float32."""

from collections.abc import Iterator

from benchmarks.commands import peak_memory, timed_run
from benchmarks.figures import Figure


def measure() -> Iterator[Figure]:
    report, _ = timed_run("dtypes", "--target=emulator", "--devices=0")
    yield Figure("dtypes at quick, seconds a device", sum(check.duration for check in report.checks), most=15)
    for target in ("cpu", "emulator"):
        with peak_memory() as peak:
            report, _ = timed_run(
                "dtypes", f"--target={target}", "--devices=0", "--level=full", "--", "-k", "every_float32"
            )
        seconds = sum(check.duration for check in report.checks)
        yield Figure(f"2^32 sweep to both types on {target}, seconds", seconds, most=300)
        yield Figure(f"2^32 sweep on {target}, GiB in the largest process", peak[0] / 2**30, most=1)
