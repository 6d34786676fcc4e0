"""Reading reports and journals, as people pass them on."""

import json
import os
import uuid
from pathlib import Path
from typing import TypeVar

import msgspec

from ascendbench.errors import InputError
from ascendbench.results.model import FORMAT, Report
from ascendbench.results.store.journal import JOURNAL, replay

REPORT = "report.json"
DECISIONS = "decisions"
MAX_BYTES = 256 << 20
MAX_TEXT_BYTES = 4 << 20
_NO_REPORTS = ("fleet.json", "comparison.json")
_Stored = TypeVar("_Stored")


class _Versioned(msgspec.Struct):
    format: int


def report_files(folder: Path) -> list[Path]:
    """Each run's report, or its journal if it was killed; and in folders that have neither, every JSON file."""
    found = []
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if name != DECISIONS and not name.startswith(".")]
        own = [name for name in (REPORT, JOURNAL) if name in names][:1]
        others = [name for name in names if name.lower().endswith(".json") and not name.startswith(".")]
        found += [Path(parent, name) for name in own or others if name not in _NO_REPORTS]
    return sorted(found)


def find_reports(*paths: Path) -> list[Path]:
    found = []
    for path in paths:
        files = report_files(path) if path.is_dir() else [path]
        if not files:
            raise InputError(f"{path} holds no {REPORT}, {JOURNAL} or other JSON file")
        found += files
    return list(dict.fromkeys(found))


def is_journal(path: Path) -> bool:
    return path.suffix.lower() == ".jsonl"


def read_as_utf8(path: Path) -> bytes:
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


def decode_versioned(path: Path, kind: type[_Stored], noun: str) -> _Stored:
    data = read_as_utf8(path)
    try:
        found = msgspec.json.decode(data, type=_Versioned).format
        if found != FORMAT:
            raise InputError(f"{path} has format {found}, and this ascendbench reads format {FORMAT}; upgrade it")
        return msgspec.json.decode(data, type=kind)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{path} is not an ascendbench {noun}: {error}") from error


def load_report(path: Path | str) -> Report:
    """From a report.json, or from a journal.jsonl. Raises `InputError`, which names the file."""
    path = Path(path)
    return replay(read_as_utf8(path), path) if is_journal(path) else decode_versioned(path, Report, "report")


def read_text(path: Path, noun: str) -> str:
    """A small file that a person has saved or pasted: in UTF-8 or UTF-16, or else in Chinese Windows' GB 18030."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_TEXT_BYTES + 1)
    except OSError as error:
        raise InputError(f"cannot read the {noun} {path}: {error.strerror}") from error
    if len(data) > MAX_TEXT_BYTES:
        raise InputError(f"the {noun} {path} is larger than the limit of {MAX_TEXT_BYTES >> 20} MiB")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        return data.decode("gb18030", errors="replace")


def render_json(document: msgspec.Struct) -> str:
    return msgspec.json.format(msgspec.json.encode(document), indent=1).decode() + "\n"


def write_whole(path: Path, text: str) -> None:
    """Or not at all."""
    partial = path.with_name(f".{path.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("w", encoding="utf-8", newline="") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
