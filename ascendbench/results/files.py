"""Reading reports and journals, as people pass them on."""

import json
from pathlib import Path

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.journal import JOURNAL, replay
from ascendbench.results.model import FORMAT, Report

REPORT = "report.json"
MAX_BYTES = 256 << 20


class _Versioned(msgspec.Struct):
    format: int


def find_reports(path: Path) -> list[Path]:
    """`path` itself, or each run's report below it. A run that was killed has only its journal."""
    if not path.is_dir():
        return [path]
    found = {file.parent: file for name in (JOURNAL, REPORT) for file in path.rglob(name)}
    if not found:
        raise InputError(f"{path} holds no {REPORT} or {JOURNAL}")
    return sorted(found.values())


def is_journal(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def _read_as_utf8(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = b"" if path.stat().st_size > MAX_BYTES else file.read(MAX_BYTES + 1)
        if max(len(data), path.stat().st_size) > MAX_BYTES:
            raise InputError(f"{path} is larger than the {MAX_BYTES >> 20} MiB that a report may be")
        return data.decode(json.detect_encoding(data), errors="replace" if is_journal(path) else "strict").encode()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise InputError(f"{path} is not an ascendbench report: it is not Unicode text") from error


def load_report(path: Path | str) -> Report:
    """From a report.json, or from a journal.jsonl. Raises `InputError`, which names the file."""
    path = Path(path)
    data = _read_as_utf8(path)
    if is_journal(path):
        return replay(data, path)
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
        if found != FORMAT:
            raise InputError(f"{path} has format {found}, and this ascendbench reads format {FORMAT}; upgrade it")
        return msgspec.json.decode(data, type=Report)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not an ascendbench report: {error}") from error
