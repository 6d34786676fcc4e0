"""The host's side of `run --hosts`. The run has a session and a folder of its own, so it outlives a lost connection."""

import contextlib
import fcntl
import json
import os
import platform
import queue
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import platformdirs

from ascendbench import __version__
from ascendbench.delivery.messages import (
    Alive,
    Ended,
    Hello,
    Message,
    Next,
    Order,
    Piece,
    Stop,
    Stored,
    line_of,
    message_in,
    pack,
    pieces_of,
    unpack,
)
from ascendbench.errors import InputError
from ascendbench.processes.child import read_log

_POLL_SECONDS = 0.2
_CACHES = {"__pycache__", ".pytest_cache", ".hypothesis"}
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")


class _Starter:
    """The machine at the other end of standard input and output."""

    def __init__(self) -> None:
        self.is_lost = False
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        threading.Thread(target=self._listen, daemon=True).start()

    def _listen(self) -> None:
        with contextlib.suppress(OSError), open(os.dup(0), "rb") as lines:
            for message in filter(None, map(message_in, lines)):
                self._messages.put(message)
        self._messages.put(None)

    def send(self, message: Message) -> None:
        try:
            with open(1, "wb", closefd=False) as output:
                output.write(line_of(message))
        except OSError:
            self.is_lost = True

    def receive(self, seconds: float | None = None) -> Message | None:
        """Gives None if nothing has come in that time, or if the connection is lost."""
        with contextlib.suppress(queue.Empty):
            message = self._messages.get(timeout=seconds)
            self.is_lost |= message is None
            return message
        return None


class _DetachedRun:
    """One run in its folder. Its process holds the lock on the file `pid` for as long as it lives."""

    def __init__(self, order: Order) -> None:
        # Hosts may share a home folder.
        self.folder = platformdirs.user_state_path("ascendbench") / "runs" / f"{order.run}-{order.host}"
        self._out, self._log, self._pid = self.folder / "out", self.folder / "log", self.folder / "pid"
        self._sent = self.folder / "sent.json"

    def start(self, order: Order, archive: bytes) -> None:
        self.folder.mkdir(mode=0o700, parents=True)
        unpack(archive, self.folder / "files")
        self._sent.write_text(json.dumps(self._files()))
        place = self.folder / "files" / order.folder
        place.mkdir(parents=True, exist_ok=True)
        words = ["run", f"--host-name={order.host}", f"--out={self._out}", *(order.words or [])]
        start = "import sys; del sys.path[0]; from ascendbench.cli import main; sys.exit(main())"  # no user's file
        with self._pid.open("w") as pid, self._log.open("wb") as log:
            fcntl.flock(pid, fcntl.LOCK_EX)
            self._process = subprocess.Popen(
                [sys.executable, "-u", "-c", start, *words],
                cwd=place,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[pid.fileno()],
                start_new_session=True,
            )
            pid.write(str(self._process.pid))

    @property
    def exists(self) -> bool:
        return self._pid.exists()

    @property
    def goes_on(self) -> bool:
        with self._pid.open("rb") as pid:
            try:
                fcntl.flock(pid, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
        return False

    @property
    def progress(self) -> list[int]:
        """It changes whenever the run records or prints something."""
        sizes = []
        for file in (self._log, *self._out.glob("*.jsonl")):
            with contextlib.suppress(FileNotFoundError):
                sizes.append(file.stat().st_size)
        return sizes

    def stop(self) -> None:
        with contextlib.suppress(ProcessLookupError):
            os.kill(int(self._pid.read_text()), signal.SIGTERM)

    def reports(self) -> bytes:
        """Gives the archive of its reports. Raises `InputError`, with the run's last words, if it left none."""
        from ascendbench.harness.run.saving import write_reports_of_killed_run
        from ascendbench.results.store.files import REPORT
        from ascendbench.results.store.journal import JOURNAL, holds_a_run

        with contextlib.suppress(Exception):  # Whatever kept the run from writing its reports, its journal still goes.
            write_reports_of_killed_run(self._out)
        if not (self._out / REPORT).exists() and not holds_a_run(self._out / JOURNAL):
            last_words = read_log(self._log).rpartition("\n")[2].replace(f"{self.folder}/files", "")
            raise InputError(last_words or "it printed nothing")
        names = {str(path.relative_to(self._out)): path for path in self._out.rglob("*") if path.is_file()}
        return pack({name: path for name, path in names.items() if not name.startswith(".")})

    def remove(self) -> None:
        """Removes what the starter has too. What the checks wrote, such as a model's saved calls, stays.

        The `Repeat:` lines of a run that failed name the files that it was sent, so those stay as well.
        """
        from ascendbench.results.store.files import JSON_SIGN, REPORT
        from ascendbench.writing import has_sign

        report = self._out / REPORT
        if not (report.exists() and has_sign(report, JSON_SIGN + rb': "fail"')):
            for name in json.loads(self._sent.read_text()):
                (self.folder / name).unlink(missing_ok=True)
        shutil.rmtree(self._out if self._files() else self.folder, ignore_errors=True)

    def _files(self) -> list[str]:
        """Lists the files that it was sent and those that it wrote beside them, apart from caches."""
        found = (path.relative_to(self.folder) for path in (self.folder / "files").rglob("*") if path.is_file())
        return [str(path) for path in found if _CACHES.isdisjoint(path.parts)]


def _receive_archive(starter: _Starter, size: int) -> bytes | None:
    archive = bytearray()
    while len(archive) < size:
        starter.send(Next())
        piece = starter.receive()
        if not isinstance(piece, Piece):
            return None
        archive += piece.data
    return bytes(archive)


def _wait(starter: _Starter, run: _DetachedRun, order: Order) -> Ended | None:
    """Gives None once the run has ended."""
    holds_the_job = "SLURM_JOB_ID" in os.environ  # Slurm kills all that is left when the agent ends.
    progress, progressed, beaten = run.progress, time.monotonic(), -order.beat_seconds
    while run.goes_on:
        now = time.monotonic()
        if now - beaten >= order.beat_seconds:
            starter.send(Alive())
            beaten = now
            if progress != (progress := run.progress):
                progressed = now
        if starter.is_lost and not holds_the_job:
            return Ended(goes_on=True)
        if now - progressed > order.stall_seconds:
            return Ended(f"Its run hangs: it has shown no progress for {order.stall_seconds:.0f} s.", goes_on=True)
        if isinstance(starter.receive(_POLL_SECONDS), Stop):
            run.stop()
    return None


def _carry_out(starter: _Starter, run: _DetachedRun, order: Order) -> Ended:
    if order.words is not None:
        archive = _receive_archive(starter, order.size)
        if archive is None:
            return Ended("It was stopped before its run started.")
        run.start(order, archive)
    if not run.exists:
        return Ended("The run that was started on it is no longer there.")
    if unfinished := _wait(starter, run, order):
        return unfinished
    for piece in pieces_of(run.reports()):
        starter.send(piece)
    return Ended()


def serve() -> None:
    """Carries out one order."""
    starter = _Starter()
    starter.send(Hello(__version__, f"{_BOOT_ID.read_text().strip()} {platform.node()}"))
    order = starter.receive()
    if not isinstance(order, Order):
        return
    run = _DetachedRun(order)
    try:
        ended = _carry_out(starter, run, order)
    except (InputError, OSError) as error:
        ended = Ended(f"Its run gave no report: {error}")
    starter.send(ended)
    while not ended.goes_on and not starter.is_lost:
        if isinstance(starter.receive(), Stored):
            run.remove()
            return
