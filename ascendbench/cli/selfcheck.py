"""Plant each fault in the emulator, and show that the ordinary suites catch it on the right device."""

import argparse
import random
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from ascendbench.errors import InputError, StackError

if TYPE_CHECKING:  # every command imports this module, so what is slow to import waits until it is needed
    from ascendbench.emulator.machine import Machine
    from ascendbench.results import Report

_RUNS_AT_ONCE = 2  # much of a run is the start of its processes, which leaves a core idle
_ROW = "{:<19} {:<7} {:<8} {:>7}  {}"


class _Result(NamedTuple):
    report: "Report"
    seconds: float


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to its parser."""
    parser.add_argument("kinds", nargs="*", type=str.lower, metavar="KIND", help="a kind of --fault (default: all)")
    parser.add_argument("--seed", type=int, metavar="N", help="chooses the devices and places (default: a new one)")
    parser.add_argument("--out", type=Path, metavar="DIR", help="keep each run's reports there")


def why_not_caught(report: "Report", device: int) -> str | None:
    """Gives None if the run failed, blamed `device` alone, and gave every failure a cause in the hardware."""
    failed = {each.id for each in report.devices if each.verdict == "fail"}
    # A fault of a port or a link fails no card. The checks name the card that it belongs to.
    blamed = sorted(failed or {id for check in report.checks if check.cause == "link" for id in check.blames})
    if report.verdict != "fail":
        return "the run did not fail"
    if blamed != [device]:
        return f"the devices at fault are {blamed}"
    for check in report.checks:
        if check.outcome == "failed" and check.cause not in ("card", "link"):
            return f"{check.id} has the cause {check.cause}"
    return None


def _run(out: Path, words: list[str], checks: str = "") -> _Result:
    from ascendbench.results import load_report

    command = [sys.executable, "-m", "ascendbench", "run", *words, "--target=emulator", "--emulator-clock=modelled"]
    command += [f"--out={out}", f"--lock-dir={out}/locks", *(["--", "-k", checks] if checks else [])]
    began = time.monotonic()
    done = subprocess.run(command, capture_output=True, text=True, errors="replace", check=False)
    if done.returncode not in (0, 1):
        raise StackError(f"A run ended with status {done.returncode}: {done.stderr.strip()}", "Fix that first.")
    return _Result(load_report(out / "report.json"), time.monotonic() - began)


def _run_with_fault(out: Path, kind: str, machine: "Machine") -> _Result:
    from ascendbench.emulator.selfcheck_plan import PLANS

    plan = PLANS[kind]
    words = [f"--fault={machine.faults[0]}", f"--emulator-seed={machine.seed}", f"--emulator-devices={machine.devices}"]
    return _run(out / kind, [plan.suite, *words, *plan.options], plan.checks)


def _run_control(out: Path, kinds: list[str]) -> _Result:
    """Runs the whole suites of those kinds without a fault. With no kinds it runs the default suites and a burn."""
    from ascendbench.emulator.selfcheck_plan import PLANS

    suites = list(dict.fromkeys(PLANS[kind].suite for kind in kinds))
    burns = not suites or "burn" in suites
    return _run(out / "control", [*suites, *(PLANS["throttle"].options if burns else ())])


def _print_row(name: str, device: object, success: str, problem: str | None, result: _Result) -> None:
    checks = result.report.checks
    first = next((check.id for check in checks if check.cause), f"{len(checks)} checks")
    outcome, details = ("WRONG", f"{first}: {problem}") if problem else (success, first)
    print(_ROW.format(name, device, outcome, f"{result.seconds:.0f}", details), flush=True)


def _check_all(out: Path, machines: dict[str, "Machine"], named_kinds: list[str]) -> tuple[int, bool]:
    """Prints a row for each fault and for the control. Gives the number caught, and whether the control passed."""
    from ascendbench.emulator.machine import parse_fault
    from ascendbench.results.wording import verdict_line

    pool, caught = ThreadPoolExecutor(_RUNS_AT_ONCE), 0
    try:
        control = pool.submit(_run_control, out, named_kinds)  # it takes the longest, so it starts first
        runs = {kind: pool.submit(_run_with_fault, out, kind, machine) for kind, machine in machines.items()}
        for kind, run in runs.items():
            device = parse_fault(machines[kind].faults[0]).device
            problem = why_not_caught(run.result().report, device)
            _print_row(kind, device, "caught", problem, run.result())
            caught += problem is None
        passed = control.result().report.verdict == "pass"
        _print_row(
            "control", "-", "passed", None if passed else verdict_line(control.result().report), control.result()
        )
    finally:
        pool.shutdown(cancel_futures=True)
    return caught, passed


def execute(options: argparse.Namespace, _: list[str]) -> int:
    """Gives 0 if every fault was caught and the control passed, and 1 otherwise."""
    from ascendbench.emulator.selfcheck_plan import PLANS, describe_place, plant
    from ascendbench.results.model import EMULATED_NOTICE

    for kind in options.kinds:
        if kind not in PLANS:
            raise InputError(f"there is no fault {kind!r}; choose from {', '.join(PLANS)}")
    seed = random.randrange(1, 10**6) if options.seed is None else options.seed
    machines = {kind: plant(kind, seed) for kind in options.kinds or PLANS}

    print(f"{EMULATED_NOTICE}\nSeed {seed}. It plants the faults here:\n")
    for kind, machine in machines.items():
        print(f"{kind:<19} {describe_place(machine)}")
    print(f"\n{_ROW.format('fault', 'device', 'result', 'seconds', 'first check')}", flush=True)

    with tempfile.TemporaryDirectory() as scratch:
        caught, control_passed = _check_all(options.out or Path(scratch), machines, options.kinds)
    passed = control_passed and caught == len(machines)
    control = "" if control_passed else " The control failed."
    print(f"\n{'PASS' if passed else 'FAIL'}: {caught} of {len(machines)} faults caught.{control}")
    return 0 if passed else 1
