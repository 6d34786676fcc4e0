"""The cards' health around a run: what was missing at its start, and what happened to them meanwhile."""

import contextlib
import signal
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec

from ascendbench.harness.workers.protocol import Done
from ascendbench.harness.workers.recorder import Recorder
from ascendbench.health import watch
from ascendbench.health.findings import HOT, Finding, denials, describe_heat, judge_reading
from ascendbench.health.readings import Reading
from ascendbench.processes.child import Child
from ascendbench.results.model import MISSING, Check, Device

_READING_SECONDS = 30.0


def _record(recorder: Recorder, name: str, findings: list[Finding], device: int) -> None:
    check = Check(id=f"health/watch::{name}", suite="health", devices=[device], outcome="failed", blames=[device])
    check.message, check.next_step = " ".join(each.message for each in findings), findings[0].fix
    recorder.record(check.label, Done(check))


def record_missing(recorder: Recorder, ids: list[int]) -> None:
    missing = [Device(id=id, name=MISSING) for id in ids]
    recorder.update(devices=sorted([*recorder.header.devices, *missing], key=lambda device: device.id))
    for id in ids:
        _record(recorder, "presence", judge_reading(Reading(id=id, health="Missing")), id)


def _conditions(watched: watch.Watched, is_slow: bool) -> Iterator[str]:
    found = [f"hot: up to {describe_heat(watched.hottest)}."] if (watched.hottest.temperature or 0) >= HOT else []
    if watched.strangers:
        found.append(f"shared with another process: {', '.join(map(str, watched.strangers))}.")
    if corrected := (watched.last.single_bit_errors or 0) - (watched.first.single_bit_errors or 0):
        found.append(f"it corrected {corrected} memory errors during the run.")
    return (f"Slow, and {text}" if is_slow else text[0].upper() + text[1:] for text in found)


def _conclude(recorder: Recorder, log: watch.Log) -> None:
    ours = [log.devices[each.id] for each in recorder.header.devices if each.id in log.devices]
    for problem in filter(None, [log.problem, *map(str, denials([each.first for each in ours]))]):
        recorder.note(f"Health: {problem}")
    for watched in ours:
        id, before = watched.first.id, {each.message for each in judge_reading(watched.first)}
        since = [each for reading in (watched.last, watched.hottest) for each in judge_reading(reading)]
        if new := list(
            {each.name: each for each in since if each.severity == "error" and each.message not in before}.values()
        ):
            _record(recorder, "after_the_run", new, id)
        metrics = (metric for check in recorder.results.values() if check.devices == [id] for metric in check.metrics)
        conditions = list(_conditions(watched, any(metric.verdict == "fail" for metric in metrics)))
        recorder.update_device(id, conditions=conditions, telemetry=watched.series)


@contextlib.contextmanager
def watching(recorder: Recorder, environment: Mapping[str, str], scratch: Path) -> Iterator[None]:
    """In a process of its own, since a sick driver can hang whoever asks it."""
    file = scratch / "watch.json"
    with Child(watch.__name__, [str(file)], environment, scratch / "watch.log", fresh=True) as child:
        yield
        limit = time.monotonic() + _READING_SECONDS
        while not file.exists() and time.monotonic() < limit and not child.wait(0.02):
            pass
        child.signal(signal.SIGTERM)
        if not child.wait(_READING_SECONDS) or child.status:
            recorder.note(f"Health: the process that reads the cards {child.ending}, so the last reading is missing.")
    if file.exists():
        _conclude(recorder, msgspec.json.decode(file.read_bytes(), type=watch.Log))
