"""Plant each fault in the emulator, and show that the ordinary suites catch it on the right device."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.errors import InputError, StackError

if TYPE_CHECKING:
    from ascendbench.results import Report

CAUGHT_BY = {
    **dict.fromkeys(("slow-copy", "slow-link", "corrupt-copy"), "transfer"),
    "slow-compute": "compute",
    "flaky-compute": "burn",
    **dict.fromkeys(("stuck-bit", "alias"), "memory"),
    **dict.fromkeys(("bad-rounding", "flush-subnormals"), "dtypes"),
    "wrong-model": "inference",
    "stale-share": "sharing",
    "corrupt-collective": "mesh",
    "leak": "runtime",
    "bad-clock": "runtime",
    "throttle": "burn",
    "no-communicator": "mesh",
    "alarm": "health",
    "mute-driver": "health",
    **dict.fromkeys(("ecc", "overheat", "missing"), "health"),
    **dict.fromkeys(("lost", "hang", "crash"), "transfer"),
}
_DEVICES = {"slow-link": 4, "missing": 4}  # of two cards, either could have the bad link
_ROW = "{:<19} {:<7} {:<8} {:>7}  {}"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "kinds", nargs="*", type=str.lower, metavar="KIND", help=f"{', '.join(CAUGHT_BY)} (default: all)"
    )
    parser.add_argument("--seed", type=int, metavar="N", help="chooses the devices and places (default: a new one)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's reports there")


def _run(out: Path, suites: list[str], *options: str) -> tuple["Report", float]:
    from ascendbench.results import load_report

    words = [sys.executable, "-m", "ascendbench", "run", *suites, "--target=emulator", "--emulator-clock=modelled"]
    words += [f"--out={out}", f"--lock-dir={out}/locks", *options, *["--duration=10s"] * ("burn" in suites)]
    began, done = time.monotonic(), subprocess.run(words, capture_output=True, text=True, check=False)
    if done.returncode not in (0, 1):
        raise StackError(f"A run ended with status {done.returncode}: {done.stderr.strip()}", "Mend that first.")
    return load_report(out / "report.json"), time.monotonic() - began


def _print_row(name: str, device: object, is_good: bool, report: "Report", seconds: float) -> bool:
    from ascendbench.results.render.summary import failures
    from ascendbench.results.wording import verdict_line

    first = next((group.checks[0].id for group in failures(report)), f"{len(report.checks)} checks")
    result = ("passed" if name == "control" else "caught") if is_good else "WRONG"
    print(
        _ROW.format(name, device, result, f"{seconds:.0f}", first if is_good else f"{verdict_line(report)}: {first}"),
        flush=True,
    )
    return is_good


def execute(options: argparse.Namespace, _: list[str]) -> int:
    from ascendbench.harness.config.suites import suite_names
    from ascendbench.results.model import EMULATED_NOTICE

    if unknown := set(options.kinds) - set(CAUGHT_BY):
        raise InputError(f"there is no fault {unknown.pop()!r}; choose from {', '.join(CAUGHT_BY)}")
    kinds, seed = options.kinds or list(CAUGHT_BY), random.randrange(1, 10**6) if options.seed is None else options.seed
    print(
        f"{EMULATED_NOTICE}\nSeed {seed}.\n\n{_ROW.format('fault', 'device', 'result', 'seconds', 'first check')}",
        flush=True,
    )
    results = []
    with tempfile.TemporaryDirectory() as scratch:
        out = options.out or Path(scratch)
        for kind in kinds:
            chance, count = random.Random(f"{seed} {kind}"), _DEVICES.get(kind, 2)
            device, place = chance.randrange(count), chance.randrange(1, 2**31)
            machine = [f"--fault={kind}@{device}", f"--emulator-seed={place}", f"--emulator-devices={count}"]
            report, seconds = _run(out / kind, [CAUGHT_BY[kind]], *machine, *["--deadline=15"] * (kind == "hang"))
            named = [each.id for each in report.devices if each.verdict == "fail"]
            results.append(_print_row(kind, device, (report.verdict, named) == ("fail", [device]), report, seconds))
        suites = list(dict.fromkeys(map(CAUGHT_BY.__getitem__, options.kinds))) or suite_names()
        report, seconds = _run(out / "control", suites)
        results.append(_print_row("control", "-", report.verdict == "pass", report, seconds))
    print(f"\n{'PASS' if all(results) else 'FAIL'}: {sum(results[:-1])} of {len(kinds)} faults caught.")
    return int(not all(results))
