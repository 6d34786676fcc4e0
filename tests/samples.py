"""Small reports, built by hand."""

from ascendbench.results.model import Check, Device, Host, Metric, Report
from ascendbench.results.verdicts import judge


def metric(value=1.0, **fields):
    return Metric(**{"name": "bandwidth", "unit": "GB/s", "better": "higher", "method": "m", **fields}, value=value)


def check(devices=(0,), outcome="passed", id="suite/file::test", **fields):
    fields.setdefault("implicates", outcome in ("failed", "timeout"))
    return Check(id=id, suite=id.partition("/")[0], devices=list(devices), outcome=outcome, **fields)


def header(devices=2, checks=(), **fields):
    defaults = {"complete": True, "target": "npu", "emulated": False, "host": Host(name="host"), "stack": {}}
    cards = [Device(id=id, name="Ascend910B3") for id in range(devices)]
    return Report(
        **{**defaults, **fields},
        verdict="fail",
        started="2026-01-01T00:00:00+00:00",
        devices=cards,
        checks=list(checks),
    )


def report(*checks, **fields):
    whole = header(**fields)
    whole.checks.extend(checks)
    return judge(whole)
