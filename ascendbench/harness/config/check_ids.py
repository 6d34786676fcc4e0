"""From a check's id, as a list or a report shows it, back to its file. Nothing here imports a test."""

import difflib
import itertools
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ascendbench.errors import InputError
from ascendbench.harness.config.suites import registered_suites, suite_and_module

_DEVICES = re.compile(r" on devices? [\d, ]+$")  # a summary writes them after the id
_LOADING = re.compile(r"collection( #\d+)?")
_TEST = re.compile(rb"^\s*(?:async )?def (test\w*)", re.MULTILINE)
_MOST_FOLDERS = 5000
_MOST_MATCHES = 5


def split_id(word: str) -> tuple[str, str]:
    """Gives the module of an id, and the rest. The rest is empty if the id stands for the whole file."""
    module, _, name = _DEVICES.sub("", word.strip()).partition("::")
    return module, "" if _LOADING.fullmatch(name) else name


def is_meant_by(wanted: str, name: str) -> bool:
    """Says whether `wanted` is that name of a check, or the same without its parameters, or its class."""
    return not wanted or name == wanted or name.startswith((f"{wanted}[", f"{wanted}::"))


def _python_files(root: Path) -> Iterator[Path]:
    """It leaves out hidden folders and virtual environments, and gives up in a huge tree."""
    if root.is_file():
        yield root
    for folder, folders, files in itertools.islice(os.walk(root), _MOST_FOLDERS):
        folders[:] = sorted(
            name for name in folders if name[0] not in "._" and not os.path.exists(Path(folder, name, "pyvenv.cfg"))
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))


def _is_test_file(file: Path) -> bool:
    return file.match("test_*.py") or file.match("*_test.py")


def _tests_in(file: Path) -> list[str]:
    is_readable = file.is_file() and os.access(file, os.R_OK)
    return [name.decode() for name in _TEST.findall(file.read_bytes())] if is_readable else []


def _files_of_suites() -> Iterator[Path]:
    for suite in registered_suites().values():
        files = _python_files(suite.path) if suite.path else ()
        yield from (file for file in files if file == suite.path or _is_test_file(file))


def file_of(module: str, folder: Path) -> Path | None:
    """Finds a module's file in the suites, or else under the user's folder."""
    for file in _files_of_suites():
        if suite_and_module(file)[1] == module:
            return file
    *parents, stem = module.split("/")
    found = [
        file
        for file in _python_files(folder)
        if file.stem.removeprefix("test_") == stem and file.parent.as_posix().endswith("/".join(["", *parents]))
    ]
    # A file of any name can be given to a run. But a `setup.py` must not be imported because of its name alone.
    found = list(filter(_is_test_file, found)) or [file for file in found if _tests_in(file)]
    if len(found) > 1:
        raise InputError(f"{module} may be {found[0]} or {found[1]}; write the file's path before the ::")
    return found[0] if found else None


def ids_in_sources(folder: Path) -> Iterator[str]:
    """Yields the suites, and the modules and test functions that their sources and those in `folder` show."""
    yield from registered_suites()
    for file in (*_files_of_suites(), *filter(_is_test_file, _python_files(folder))):
        module = suite_and_module(file)[1]
        yield module
        yield from (f"{module}::{name}" for name in _tests_in(file))


def nearest_matches(word: str, ids: Iterable[str]) -> str:
    """Gives lines that list the ids which are most like the word, or nothing if none is like it."""
    word, ids = word[:200], list(dict.fromkeys(ids))
    containing = [id for id in ids if word.lower() in id.lower()] if word else []
    near = list(dict.fromkeys([*containing, *difflib.get_close_matches(word, ids, _MOST_MATCHES)]))[:_MOST_MATCHES]
    return "".join(["\nThe nearest are:", *(f"\n  {id}" for id in near)]) if near else ""
