"""Writing the reports at the end of a run, so that a full disk loses no result."""

import tempfile
from collections.abc import Callable
from pathlib import Path

from ascendbench.errors import InputError
from ascendbench.results.model import Report
from ascendbench.results.render.exports import EXPORTS, OF_EVERY_RUN, write_all


def save_reports(report: Report, out: Path, journal: Path, say: Callable[[str], None]) -> Path:
    """Writes the reports to `out` and removes the journal. Gives the folder that holds them.

    If `out` cannot take them, they go to a new temporary folder. Raises InputError if that fails too.
    """
    try:
        write_all(report, out)
        journal.unlink(missing_ok=True)
        return out
    except OSError as error:
        problem = f"cannot write the reports to {out}: {error.strerror}"
    for export in OF_EVERY_RUN:  # a reader could mistake some of the files for the full set
        (out / export.file).unlink(missing_ok=True)
    try:
        spare = Path(tempfile.mkdtemp(prefix="ascendbench-report-"))
        write_all(report, spare)
    except OSError as error:
        raise InputError(
            f"{problem}; make room, and `ascendbench report {out}` writes them from the journal"
        ) from error
    say(f"ascendbench {problem}. They are in {spare} instead: see `ascendbench report {spare / EXPORTS['json'].file}`.")
    return spare
