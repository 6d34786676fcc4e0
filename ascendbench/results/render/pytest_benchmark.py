"""benchmarks.json, in pytest-benchmark's format."""

import json
from typing import Any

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


class _Stats(msgspec.Struct):
    median: float
    iqr: float = 0.0
    rounds: int = 1


class _Benchmark(msgspec.Struct):
    fullname: str
    stats: _Stats


class _Saved(msgspec.Struct):
    machine_info: dict[str, Any]
    benchmarks: list[_Benchmark]
    datetime: str = ""


def read_benchmarks(data: bytes) -> Report | None:
    """Reads one of pytest-benchmark's JSON files as a report. Gives None if the data is something else."""
    try:
        saved = msgspec.json.decode(data, type=_Saved)
    except (msgspec.DecodeError, RecursionError):
        return None
    checks = []
    for each in saved.benchmarks:
        time, spread = each.stats.median, each.stats.iqr / (each.stats.median or 1)
        metric = Metric(name="time", value=1e6 * time, unit="us", better="lower", method="pytest-benchmark")
        metric.clock, metric.spread, metric.seconds = "host", spread, {"rounds": each.stats.rounds}
        checks.append(Check(id=each.fullname, suite="benchmarks", devices=[], outcome="passed", metrics=[metric]))
    machine = saved.machine_info
    return Report(
        verdict="pass",
        complete=True,
        target=str(machine.get("target", "pytest-benchmark")),  # only the files that we write name one
        emulated=bool(machine.get("emulated")),
        started=saved.datetime,
        host=Host(name=str(machine.get("node", ""))),
        stack={"python": str(machine.get("python_version"))},
        devices=[],
        checks=checks,
    )
