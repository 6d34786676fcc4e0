"""benchmarks.json, in pytest-benchmark's format."""

import json
from typing import Any

from ascendbench.results.model import Check, Metric, Report


def describe_benchmark(check: Check, metric: Metric, emulated: bool) -> dict[str, Any]:
    """Named so that `pytest-benchmark compare` pairs a figure with the same one from another run or install."""
    where = f" @{','.join(map(str, check.devices))}" if check.devices else ""
    name = f"{check.id} {metric.name}{where}"
    group = f"{check.id.partition('[')[0]}{' (emulated)' if emulated else ''}"
    return {
        "group": group,
        "name": name.partition("::")[2],
        "fullname": name,
        "params": check.params or None,
        "param": "-".join(check.params.values()) or None,
        "extra_info": {"value": metric.value, "unit": metric.unit, "method": metric.method, "emulated": emulated},
    }


def render_benchmarks(report: Report) -> str:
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
