"""`run --hosts` on 1,024 hosts. A script stands for ssh, and answers at once with a made-up report and its page."""

import fcntl
import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from ascendbench import __version__
from ascendbench.delivery.messages import Ended, Hello, line_of, pack, pieces_of
from ascendbench.results.render.exports import write_all
from ascendbench.results.store.files import REPORT, render_json
from benchmarks.commands import ASCENDBENCH, usage_of
from benchmarks.figures import Figure
from benchmarks.large_fleet import SLOW, made_up

HOSTS = 1024
# No host answers before all have their order, so that all connections are open at once, as in a real delivery.
SSH = """#!/bin/bash
cd "${0%/*}"
host=${*: -2:1}
cat "$host.hello"
read -r order
[ "$host" = host-1023 ] && rm started
flock --shared gate cat "$host.answer"
read -r stored
"""


def prepare(folder: Path) -> None:
    random, run = np.random.default_rng(0), folder / "run"
    run.mkdir()
    write_all(made_up("host", random), run)
    for host in (f"host-{number}" for number in range(HOSTS)):
        (run / REPORT).write_text(render_json(made_up(host, random)))
        pieces = pieces_of(pack({file.name: file for file in run.iterdir()}))
        (folder / f"{host}.hello").write_bytes(line_of(Hello(__version__, host)))
        (folder / f"{host}.answer").write_bytes(b"".join(map(line_of, pieces)) + line_of(Ended()))
    (folder / "started").touch()
    (folder / "ssh").write_text(SSH)
    (folder / "ssh").chmod(0o755)


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        prepare(folder)
        words = [*ASCENDBENCH, "run", f"--hosts=host-[0-{HOSTS - 1}]", f"--out={folder / 'out'}"]
        words.append("--host-wait=3600")  # A script gives no sign of life while it waits for the others.
        environment = {**os.environ, "PATH": f"{folder}:{os.environ['PATH']}"}
        with ThreadPoolExecutor(1) as pool, (folder / "gate").open("w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            run = pool.submit(usage_of, *words, environment=environment, stderr=subprocess.DEVNULL)
            while (folder / "started").exists() and not run.done():
                time.sleep(0.05)
        usage = run.result()
        fleet = json.loads((folder / "out/fleet.json").read_text())
    wrong = {(each["host"], each["device"]) for each in fleet["suspects"]} ^ SLOW
    cpu = f"{usage.cpu_seconds:.0f} s of CPU, with the scripts."
    yield Figure("run --hosts: hosts not gathered, or cards misjudged", HOSTS - fleet["hosts"] + len(wrong), most=0)
    yield Figure("run --hosts on 1,024 hosts, seconds", usage.seconds, most=60, note=cpu)
    yield Figure("run --hosts on 1,024 hosts, MiB", usage.mebibytes, most=1024)
