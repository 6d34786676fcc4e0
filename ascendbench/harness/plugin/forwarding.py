"""Handing workers' results to the controller's pytest and pytest-benchmark, so that their own options keep working."""

from types import SimpleNamespace
from typing import Any, Literal

import pytest
from pytest_benchmark.stats import Metadata

from ascendbench.harness.workers.protocol import Done
from ascendbench.results.render.pytest_benchmark import describe_benchmark


def relay_to_pytest(config: pytest.Config, nodeid: str, done: Done) -> None:
    check = done.check
    location = (nodeid.partition("::")[0], 0, check.label)
    outcome: Literal["passed", "skipped", "failed"] = "failed"
    explanation: Any = f"{check.outcome}: {check.message}\n\n{check.details}".strip()
    if check.outcome == "passed":
        outcome, explanation = "passed", None
    elif check.outcome == "skipped":
        outcome, explanation = "skipped", (location[0], 0, check.message)
    config.hook.pytest_runtest_logstart(nodeid=nodeid, location=location)
    for report in (
        pytest.TestReport(nodeid, location, {}, "passed", None, "setup"),
        pytest.TestReport(nodeid, location, {}, outcome, explanation, "call", duration=check.duration),
        pytest.TestReport(nodeid, location, {}, "passed", None, "teardown"),
    ):
        config.hook.pytest_runtest_logreport(report=report)
    config.hook.pytest_runtest_logfinish(nodeid=nodeid, location=location)


def relay_to_benchmark_session(config: Any, done: Done, emulated: bool) -> None:
    for metric in done.check.metrics:
        if samples := done.timings.get(metric.name):
            description = describe_benchmark(done.check, metric, emulated)
            fixture = SimpleNamespace(**description, cprofile_stats=None, has_error=False)
            benchmark = Metadata(fixture, metric.seconds["iterations"], {})  # type: ignore[no-untyped-call]
            benchmark.stats.data = samples
            config._benchmarksession.benchmarks.append(benchmark)
