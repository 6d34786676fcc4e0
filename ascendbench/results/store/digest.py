"""A history's reports in their reduced form, so that a run need not parse a thousand nights again.

The digest holds nothing of its own. An entry is found by the checksum of its report, and the whole is used only by the
code that wrote it. So it cannot be stale, and anyone may delete it.
"""

import contextlib
import hashlib
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from ascendbench.errors import InputError
from ascendbench.results.standing.reducer import Reducer
from ascendbench.results.standing.runs import Column, Result, Run
from ascendbench.results.store.files import MAX_BYTES, is_journal, load_report
from ascendbench.text_files import read_bytes
from ascendbench.writing import replacing, require_replaceable

DIGEST = ".ascendbench-digest"
_SIGN = b"ascendbench digest "
_ARRAY_TYPES = (np.dtype(np.int32), np.dtype(float), np.dtype(bool))


class _Entry(msgspec.Struct):
    """One report. Its runs have no results here: `results` has their numbers among the digest's."""

    runs: list[Run]
    results: list[np.ndarray]


class _Stored(msgspec.Struct):
    columns: list[Column] = []
    results: list[Result] = []
    entries: dict[bytes, _Entry] = {}


def _pack(array: np.ndarray) -> tuple[int, bytes]:
    return _ARRAY_TYPES.index(array.dtype), array.tobytes()


def _unpack(_: type, packed: tuple[int, bytes]) -> np.ndarray:
    return np.frombuffer(packed[1], _ARRAY_TYPES[packed[0]])


def _first_line(content: bytes) -> bytes:
    """It differs if the content is damaged, or if other code has written it."""
    checksum = hashlib.sha256(content)
    for source in sorted(Path(__file__).parents[1].rglob("*.py")):
        checksum.update(source.read_bytes())
    return _SIGN + checksum.hexdigest().encode()


def _read(path: Path) -> _Stored:
    with contextlib.suppress(InputError):
        first_line, _, content = read_bytes(path, "digest", MAX_BYTES).partition(b"\n")
        if first_line == _first_line(content):
            return msgspec.msgpack.decode(content, type=_Stored, dec_hook=_unpack)
    return _Stored()


def _checksum(file: Path) -> bytes:
    return hashlib.sha256(read_bytes(file, "file", MAX_BYTES)).digest()


class Digest:
    """Gives the runs of a history's files. It parses only those that it does not know."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / DIGEST
        self._stored = _read(self._path)
        self.reducer = Reducer(columns=self._stored.columns)
        self._in_use: dict[bytes, list[Run]] = {}

    def runs_of(self, file: Path) -> list[Run]:
        """Gives a run for each host that took part. Raises `InputError`, which names the file."""
        checksum = _checksum(file)
        if entry := self._stored.entries.get(checksum):
            results = (tuple(map(self._stored.results.__getitem__, each.tolist())) for each in entry.results)
            runs = [replace(run, results=own) for run, own in zip(entry.runs, results, strict=True)]
        else:
            runs = self.reducer.runs_of(load_report(file))
            # What a journal or a run from the future amounts to depends on the day.
            if is_journal(file) or not runs[0].is_dated or _checksum(file) != checksum:
                return runs
        self._in_use[checksum] = runs
        return runs

    def save(self, mode: int) -> None:
        """Keeps what `runs_of` has given. Where that is not possible, the next run only takes longer."""
        numbers: dict[Result, int] = {}

        def numbers_of(run: Run) -> np.ndarray:
            return np.array([numbers.setdefault(each, len(numbers)) for each in run.results], np.int32)

        entries = {
            checksum: _Entry([replace(run, results=()) for run in runs], list(map(numbers_of, runs)))
            for checksum, runs in self._in_use.items()
        }
        content = msgspec.msgpack.encode(_Stored(self.reducer.columns, list(numbers), entries), enc_hook=_pack)
        with contextlib.suppress(InputError, OSError):
            require_replaceable(self._path, rb"\A" + _SIGN)
            with replacing(self._path) as partial:
                partial.write_bytes(_first_line(content) + b"\n" + content)
                partial.chmod(mode)
