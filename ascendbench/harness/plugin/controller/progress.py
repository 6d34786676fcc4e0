"""Live progress: a bar on a terminal, and a line now and then in a log."""

import time

from rich.console import Console
from rich.markup import escape
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.table import Column

from ascendbench.language import translated
from ascendbench.results.model import FAILURES, Check
from ascendbench.results.render.terminal import say
from ascendbench.results.wording import printable

_SECONDS_BETWEEN_LINES = 5.0
_SECONDS_BETWEEN_REMINDERS = 60.0


class LiveProgress:
    """Shows how far the run is. Use it as a context manager."""

    def __init__(self, console: Console, is_quiet: bool = False) -> None:
        """`is_quiet` is for when a debugger has the terminal. It then writes only a line after each check."""
        self._console, self._is_quiet = console, is_quiet
        label = TextColumn("{task.description}", table_column=Column(no_wrap=True, ratio=1))
        self._bar = Progress(
            *(BarColumn(24), MofNCompleteColumn(), TimeElapsedColumn(), label),
            console=console,
            transient=True,
            expand=True,
            refresh_per_second=2,
            disable=is_quiet or not console.is_terminal,
        )
        self._task = self._bar.add_task("starting", total=None)
        self._count = 0
        self._last_line = 0.0
        self._wait, self._wait_began, self._next_reminder = "", 0.0, 0.0

    def advance(self, check: Check, total: int) -> None:
        """Counts a check that has ended. A failure is shown at once."""
        self._count += check.kind != "setup"
        self._wait = ""
        total = max(total, self._count)
        if not self._bar.disable:
            self._bar.update(self._task, completed=self._count, total=total, description=escape(printable(check.label)))
        failed = check.outcome in FAILURES
        due = self._bar.disable and time.monotonic() - self._last_line > _SECONDS_BETWEEN_LINES
        if total and check.kind != "setup" and (failed or due or self._is_quiet):
            self._last_line = time.monotonic()
            outcome = translated(check.outcome)
            say(self._console, f"[{self._count}/{total}] {outcome} {check.label}", "red" if failed else "")

    def wait(self, what: str) -> None:
        """Shows what the run is waiting for. A log gets a line once the wait is long, and then one each minute."""
        text, now = f"Waiting for {what}", time.monotonic()
        self._bar.update(self._task, description=escape(printable(translated(text))))
        if what != self._wait:
            self._wait, self._wait_began, self._next_reminder = what, now, now + _SECONDS_BETWEEN_LINES
        if self._bar.disable and not self._is_quiet and now > self._next_reminder:
            self._next_reminder = now + _SECONDS_BETWEEN_REMINDERS
            say(self._console, f"{text} ({now - self._wait_began:.0f} s so far).")

    def __enter__(self) -> "LiveProgress":
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        if not self._bar.disable:
            self._bar.stop()
