"""1,000 nights of the default run on two cards, with 1% of noise: judging the next night, `compare` and `limits`."""

import sys
import tempfile
from collections.abc import Iterator
from datetime import datetime, timedelta, timezone
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ascendbench.results import load_report
from ascendbench.results.conclusion import Evidence, conclude
from ascendbench.results.model import Check, Metric, Report
from ascendbench.results.speed.criteria import Criteria
from ascendbench.results.standing.baselines import past_of
from ascendbench.results.store.files import render_json
from ascendbench.results.store.history import History
from benchmarks.commands import ASCENDBENCH, usage_of
from benchmarks.figures import Figure

NIGHTS = 1000
SAMPLE = Path(__file__).parents[1] / "reports/sample/report.json"


def night(sample: Report, number: int, slowdown: float = 1.0) -> Report:
    """Gives what the sample's machine observes when both of its cards are as fast as its first."""
    random = np.random.default_rng(number)
    sound = {
        (check.id, each.name): each.value
        for check in sample.checks[::-1]
        for each in check.metrics
        if each.verdict != "fail"
    }

    def measured(check: Check, metric: Metric) -> Metric:
        slower = slowdown if check.suite == "compute" else 1
        factors = np.exp(0.01 * random.standard_normal(4 if slower > 1 else 1)) * slower
        first, *repeats = (sound[check.id, metric.name] * factors ** (1 if metric.better == "lower" else -1)).tolist()
        return replace(
            metric,
            value=first,
            repeats=repeats,
            judgements=[j for j in metric.judgements if j.verdict != "fail"],
            verdict="pass",
        )

    def passed(check: Check) -> Check:
        check = replace(check, outcome="passed", cause=None, symptom=None, blames=[]) if check.cause else check
        return replace(check, metrics=[measured(check, each) for each in check.metrics])

    started = datetime(2022, 1, 1, tzinfo=timezone.utc) + timedelta(days=number)
    devices = [replace(each, verdict="pass", serial=f"SN{each.id}") for each in sample.devices]
    report = replace(sample, id=str(number), started=started.isoformat(), verdict="pass", reasons=[], anonymised=False)
    return replace(report, devices=devices, checks=list(map(passed, sample.checks)), repeat="ascendbench run")


def judge(folder: Path) -> None:
    """Does what a run does with its history. It exits with 1 unless the history finds the planted slowdown."""
    run, history = night(load_report(SAMPLE), NIGHTS, 1.25), History(folder)
    past, _ = past_of(history.read(), run)
    report = conclude(Evidence(run, Criteria(past=past))).report
    history.add(report)
    sys.exit({check.suite for check in report.checks if check.outcome == "failed"} != {"compute"})


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, sample = Path(name), load_report(SAMPLE)
        files = [folder / f"{number}.json" for number in range(NIGHTS)]
        for number, file in enumerate(files):
            file.write_text(render_json(night(sample, number)))
        first, later = (usage_of(sys.executable, "-m", "benchmarks.long_history", folder) for _ in range(2))
        is_wrong = first.has_failed or later.has_failed
        yield Figure("1,000 nights: the slowdown is missed, or more is failed", is_wrong, most=0)
        note = f"{later.cpu_seconds:.1f} s of CPU. The first run, which makes the digest, takes {first.seconds:.1f} s."
        yield Figure("1,000 nights: judging a run, seconds", later.seconds, most=10, note=note)
        yield Figure("1,000 nights: judging a run, MiB", max(first.mebibytes, later.mebibytes), most=300)
        commands = {"compare": ["compare", f"--candidate={files[-1]}", "--baseline"], "limits": ["limits"]}
        for command, words in commands.items():
            few, many = (usage_of(*ASCENDBENCH, *words, *files[:count]).mebibytes for count in (100, NIGHTS - 1))
            per_report = (many - few) / (NIGHTS - 101) / (files[0].stat().st_size / 2**20)
            note = f"{many:.0f} MiB in all."
            yield Figure(
                f"{command}: memory for a further report, over its file's size", per_report, most=0.1, note=note
            )


if __name__ == "__main__":
    judge(Path(sys.argv[1]))
