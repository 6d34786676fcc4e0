"""benchmarks.json, in pytest-benchmark's format."""

import json
import re
from typing import Annotated, Any

import msgspec

from ascendbench.results.model import Check, Host, Metric, Report


def describe_benchmark(check: Check, metric: Metric, emulated: bool) -> dict[str, Any]:
    """Names a figure so that `pytest-benchmark compare` pairs it with the same one from another run or install."""
    where = f" @{','.join(map(str, check.devices))}" if check.devices else ""
    name = f"{check.id} {metric.name}{where}"
    group = f"{check.base_id}{' (emulated)' if emulated else ''}"
    return {
        "group": group,
        "name": name.partition("::")[2],
        "fullname": name,
        "params": check.params or None,
        "param": "-".join(check.params.values()) or None,
        "extra_info": {"value": metric.value, "unit": metric.unit, "method": metric.method, "emulated": emulated},
    }


def render_benchmarks(report: Report) -> str:
    """Gives the timed figures as one of pytest-benchmark's JSON files."""
    benchmarks = [
        {**describe_benchmark(check, metric, report.emulated), "options": {}, "stats": metric.seconds}
        for check in report.checks
        for metric in check.metrics
        if metric.seconds
    ]
    document = {
        **({"notice": report.notice} if report.notice else {}),
        "machine_info": {
            "node": report.host.name,
            "machine": report.host.machine,
            "system": report.host.system,
            "python_version": report.stack.get("python"),
            "target": report.target,
            "emulated": report.emulated,
        },
        "commit_info": {},
        "benchmarks": benchmarks,
        "datetime": report.started,
        "version": report.stack.get("pytest-benchmark"),
    }
    return json.dumps(document, indent=1) + "\n"


_Seconds = Annotated[float, msgspec.Meta(ge=0, le=1e12)]


class _Stats(msgspec.Struct):
    median: _Seconds
    iqr: _Seconds = 0.0
    rounds: int = 1


class _Benchmark(msgspec.Struct):
    fullname: str
    stats: _Stats


class _Saved(msgspec.Struct):
    machine_info: dict[str, Any]
    benchmarks: list[_Benchmark]
    datetime: str = ""
    version: str | None = None


def _stack_of(saved: _Saved) -> dict[str, str | None]:
    machine, cpu = saved.machine_info, saved.machine_info.get("cpu")
    facts = {
        "python implementation": machine.get("python_implementation"),
        "cpu": cpu.get("brand_raw") if isinstance(cpu, dict) else None,
        "pytest-benchmark": saved.version,
    }
    return {"python": str(machine.get("python_version")), **{name: str(fact) for name, fact in facts.items() if fact}}


def read_benchmarks(data: bytes) -> Report | None:
    """Reads one of pytest-benchmark's JSON files as a report. Gives None if the data is something else."""
    if not re.search(rb'"machine_info"\s*:', data):
        return None
    try:
        # pytest-benchmark writes a parameter such as float("inf") as Infinity, which only Python's reader takes.
        saved = msgspec.convert(json.loads(data), _Saved)
    except (msgspec.ValidationError, ValueError, RecursionError):
        return None
    checks = []
    for each in saved.benchmarks:
        time, spread = each.stats.median, each.stats.iqr / (each.stats.median or 1)
        metric = Metric(name="time", value=1e6 * time, unit="us", better="lower", method="pytest-benchmark")
        metric.clock, metric.spread, metric.seconds = "host", spread, {"rounds": each.stats.rounds}
        checks.append(Check(id=each.fullname, suite="benchmarks", devices=[], outcome="passed", metrics=[metric]))
    machine = saved.machine_info
    system = " ".join(str(machine[key]) for key in ("system", "release") if machine.get(key))
    return Report(
        verdict="pass",
        complete=True,
        target=str(machine.get("target", "pytest-benchmark")),  # only the files that we write name one
        emulated=bool(machine.get("emulated")),
        started=saved.datetime,
        host=Host(name=str(machine.get("node", "")), system=system),
        stack=_stack_of(saved),
        devices=[],
        checks=checks,
    )
