"""`explain` on 1 GiB of made-up logs of three shapes. The root cause is always the last line."""

import json
import os
import random
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.commands import ASCENDBENCH, Usage, usage_of
from benchmarks.figures import Figure

MEBIBYTES = 1024
CAUSE = b"\n[ERROR] RUNTIME(7,python):2026-01-01-00:00:00.000.000 [engine.cc:1]7 Device[3] lost heartbeat.\n"


def record(level: str, module: str, text: str, numbers: random.Random) -> str:
    pid, micros = 1000 + numbers.randrange(1024), numbers.randrange(1000)
    return f"[{level}] {module}({pid},python):2026-01-01-00:30:00.000.{micros:03} [file.cc:12][{pid}]{text}\n"


def healthy(numbers: random.Random) -> str:
    address, step = numbers.getrandbits(48), numbers.randrange(10**6)
    return (
        record(
            "INFO", "HCCL", f"Entry-HcclAllReduce: sendBuf[{address:#x}], count[{step}], notify timeout[1836]", numbers
        )
        + record("WARNING", "RUNTIME", f"no error code for stream_id={step}, will retry the socket", numbers)
        + f"[rank{step % 1024}]: step {step} | loss {numbers.random():.6f} | device memory 51 GiB | port 29500\n"
    )


def waiting(numbers: random.Random) -> str:
    rank, task = numbers.randrange(1024), numbers.randrange(10**6)
    texts = (
        f"Task run failed, base information is streamID:[2], taskID[{task}], taskType[Notify Wait], tag[AllReduce_g]",
        f"Task run failed, groupRank information is group:[g], rankSize[1024], rankId[{rank}].",
        f"[Wait][LinkEstablish]wait socket establish timeout, role[1] rank[{rank}] timeout[120 s]",
        f"call trace: hcclRet -> 9, error code is 507048, at {task:#x}",
    )
    return "".join(record("ERROR", "HCCL", text, numbers) for text in texts)


def one_line(numbers: random.Random) -> str:
    return waiting(numbers).replace("\n", " ")


def write_log(path: Path, piece: Callable[[random.Random], str], mebibytes: int) -> None:
    numbers = random.Random(0)
    text = "".join(piece(numbers) for _ in range(20_000)).encode()
    with path.open("wb") as file:
        while file.tell() < mebibytes << 20:
            file.write(text)
        file.truncate(mebibytes << 20)
        file.seek(0, os.SEEK_END)
        file.write(CAUSE)


def explained(path: Path) -> Usage:
    return usage_of(*ASCENDBENCH, "explain", path, "--json")


def measure() -> Iterator[Figure]:
    shapes = {"a healthy job's lines": healthy, "time-outs of 1,024 ranks": waiting, "one line": one_line}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.log")
        for name, piece in shapes.items():
            write_log(path, piece, MEBIBYTES)
            usage = explained(path)
            first, note = json.loads(usage.output)["findings"][0], f"{usage.cpu_seconds:.1f} s of CPU."
            is_right = (first["cause"], first["device"]) == ("card", 3)
            yield Figure(f"explain, 1 GiB of {name}: causes missed", not is_right, most=0)
            yield Figure(f"explain, 1 GiB of {name}: seconds", usage.seconds, most=60, note=note)
            yield Figure(f"explain, 1 GiB of {name}: MiB", usage.mebibytes, most=200)
        write_log(path, one_line, MEBIBYTES // 4)
        growth = usage.cpu_seconds / explained(path).cpu_seconds
        yield Figure("explain, CPU time of a line of 1 GiB over one of a quarter", growth, most=5)
