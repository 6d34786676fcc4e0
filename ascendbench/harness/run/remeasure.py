"""After the checks: judging their figures, and measuring the suspects again."""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path

from msgspec.structs import replace

from ascendbench.cann.socs import SOCS
from ascendbench.errors import InputError
from ascendbench.harness.config.options import LEVELS, TARGETS
from ascendbench.harness.config.settings import Settings
from ascendbench.harness.config.suites import suite_names
from ascendbench.harness.workers.recorder import Recorder
from ascendbench.results.model import FAILURES, Check, Report, counted
from ascendbench.results.speed.decision import MOST_REPEATS
from ascendbench.results.speed.judge import Criteria, judge_metrics, to_measure_again, unmatched
from ascendbench.results.speed.rules import matches
from ascendbench.results.store.history import History

_LEAST_SUSPECTS = 3
_SHARE_OF_THE_RUN = 0.1  # that a round of measuring again may take

MeasureAgain = Callable[[Collection[str]], dict[str, Check]]


def require_rules_to_match(settings: Settings, header: Report, ids: Sequence[str]) -> None:
    """A rule for a built-in suite that is not in this run, or for another level or SoC, is left for another run."""
    socs = [device.name for device in header.devices]
    absent = set(suite_names()) - {id.partition("/")[0] for id in ids}
    for rule in (*settings.tables.limit, *settings.tables.tolerance):
        choices = {"soc": [*SOCS, *socs], "target": TARGETS, "level": LEVELS}
        if (
            rule.applies_to_run(header.target, header.level, socs)
            and rule.check.partition("/")[0].lower() not in absent
        ):
            choices["check"] = ids
        for key, names in choices.items():
            if not any(matches(getattr(rule, key), name) for name in names):
                kind = type(rule).__name__.lower()
                raise InputError(f"{settings.config}: a {kind}'s {key}, {getattr(rule, key)!r}, matches nothing")


def _criteria(settings: Settings, recorder: Recorder) -> Criteria:
    past = None
    if settings.history:
        history = History(Path(settings.history))
        past = history.past_of(recorder.header)
        good = sum(run.passed for run in past.runs)
        recorder.note(f"History: {counted(good, 'comparable run')} passed." if good else "History: no baseline yet.")
        for problem in history.problems:
            recorder.note(f"History: passed over, since {problem}")
    return Criteria(settings.tables.limit, settings.tables.tolerance, past)


def _affordable(suspects: dict[str, list[Check]], seconds: float) -> set[str]:
    chosen: set[str] = set()
    for id, checks in suspects.items():
        if checks[0].suite == "burn":  # it would take as long again, several times
            continue
        if (seconds := seconds - sum(check.duration for check in checks)) < 0 and len(chosen) >= _LEAST_SUSPECTS:
            break
        chosen.add(id)
    return chosen


def _with_repeat(check: Check, again: Check | None, round: int) -> Check:
    """A check that breaks the second time has failed, however it went the first."""
    if again and again.outcome in FAILURES:
        return replace(again, message=f"When it was measured again: {again.message}")
    values = {metric.name: metric.value for metric in again.metrics} if again else {}
    metrics = [
        replace(metric, repeats=[*metric.repeats, *[None] * (round - len(metric.repeats)), values.get(metric.name)])
        for metric in check.metrics
    ]
    return replace(check, metrics=metrics)


def judge_and_remeasure(
    settings: Settings, recorder: Recorder, measure_again: MeasureAgain | None, say: Callable[[str], None]
) -> None:
    criteria, raw = _criteria(settings, recorder), dict(recorder.results)
    for number, problem in enumerate(unmatched(replace(recorder.header, checks=list(raw.values())), criteria), 1):
        recorder.record_setup_error(f"rule_{number}", problem, f"Mend the pattern in {settings.config}.")
    chosen: set[str] | None = None
    for round in range(MOST_REPEATS + 1):
        judged = judge_metrics(replace(recorder.header, checks=list(raw.values())), criteria)
        recorder.revise({key: new for key, new in zip(raw, judged, strict=True) if new != recorder.results[key]})
        suspects = to_measure_again(replace(recorder.header, checks=judged))
        chosen = _affordable(suspects, _SHARE_OF_THE_RUN * recorder.header.duration) if chosen is None else chosen
        wanted = {check.label for id in chosen for check in suspects.get(id, [])}
        if not wanted or not measure_again or round == MOST_REPEATS:
            return
        say(f"Measuring {counted(len(wanted), 'check')} again, in new processes.")
        keys = [key for key, check in raw.items() if check.label in wanted]
        results = measure_again(keys)
        raw.update({key: _with_repeat(raw[key], results.get(key), round) for key in keys})
