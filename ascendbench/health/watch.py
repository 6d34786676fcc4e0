"""A process that reads the cards throughout a run, and keeps a summary of bounded size in a file."""

import os
import signal
import sys
import time
from pathlib import Path

import msgspec

from ascendbench.errors import StackError
from ascendbench.health.readings import Reading
from ascendbench.health.sensors import Sensors
from ascendbench.results.model import Points
from ascendbench.results.series import Series

RUN_VARIABLE = "ASCENDBENCH_RUN"
"""It marks the run's own processes."""
_CHARTS = {"temperature": "temperature, C", "mhz": "core clock, MHz", "power": "power, W"}
_SECONDS, _SLOW_SECONDS = 2.0, 15.0
_MOST_STRANGERS = 10


class Watched(msgspec.Struct):
    first: Reading
    last: Reading
    hottest: Reading
    strangers: list[int] = []
    series: dict[str, Points] = {}


class Log(msgspec.Struct):
    devices: dict[int, Watched] = {}
    problem: str = ""


def _is_a_stranger(pid: int) -> bool:
    """The driver gives the host's pids, which a container may not have. Those cannot be told, and are passed over."""
    try:
        variables = Path(f"/proc/{pid}/environ").read_bytes()
    except OSError as error:
        return isinstance(error, PermissionError)
    return bool(variables) and f"{RUN_VARIABLE}={os.environ.get(RUN_VARIABLE)}".encode() not in variables


def _sample(sensors: Sensors, log: Log, series: dict[tuple[int, str], Series], seconds: float) -> None:
    readings = {reading.id: reading for reading in sensors.read()}
    for id in log.devices.keys() - readings.keys():
        log.devices[id].last = Reading(id=id, health="Missing")
    for id, reading in readings.items():
        watched = log.devices.setdefault(id, Watched(reading, reading, reading))
        watched.last, watched.hottest = reading, max(watched.hottest, reading, key=lambda each: each.temperature or 0)
        strangers = {*watched.strangers, *filter(_is_a_stranger, reading.processes or ())}
        watched.strangers = sorted(strangers)[:_MOST_STRANGERS]
        for field, title in _CHARTS.items():
            if (value := getattr(reading, field)) is not None:
                series.setdefault((id, title), Series()).add(seconds, value)
                watched.series[title] = series[id, title].points()


def _main(file: Path) -> None:
    """SIGTERM asks for one last reading."""
    log, series, began, sensors = Log(), dict[tuple[int, str], Series](), time.monotonic(), None
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    is_last = False
    while True:
        try:
            sensors = sensors or Sensors()
            _sample(sensors, log, series, time.monotonic() - began)
            log.problem = ""
        except StackError as error:
            log.problem = str(error)
        file.with_suffix(".new").write_bytes(msgspec.json.encode(log))
        file.with_suffix(".new").replace(file)
        if is_last or sensors is None:
            return
        is_last = signal.sigtimedwait([signal.SIGTERM], _SLOW_SECONDS if sensors.is_slow else _SECONDS) is not None


if __name__ == "__main__":
    _main(Path(sys.argv[1]))
