"""Validate and benchmark this machine's devices, and write the reports."""

import argparse
import contextlib
import os
from pathlib import Path

from ascendbench.errors import InputError
from ascendbench.harness.config.options import OPTIONS
from ascendbench.harness.config.suites import SUITES_FOLDER, registered_suites, suite_of

# Commands that are older than these suites mean a folder of the user's own by such a name.
_NEWER_SUITES = ("operators", "llm", "network")


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to its parser."""
    parser.usage = "%(prog)s [SUITE|PATH ...] [options] [-- PYTEST_ARGS]"
    suites = ", ".join(
        f"{each.name} ({each.title})" if each.title else each.name for each in registered_suites().values()
    )
    parser.add_argument("what", nargs="*", metavar="SUITE|PATH", help=f"your own tests, or {suites}".replace("%", "%%"))
    for option in OPTIONS:
        parser.add_argument(f"--{option.name}", **option.argparse_keywords())


def _locate(word: str) -> str:
    """A suite's name wins over a folder of that name, which can be written ./NAME. The newer suites give way."""
    if word.lower() in _NEWER_SUITES and os.path.isdir(word):
        return word
    suite = registered_suites().get(word.lower())
    if suite and suite.problem:
        raise InputError(suite.problem)
    if suite:
        return str(suite.path)
    if not os.path.exists(word.partition("::")[0]):
        raise InputError(f"{word!r} is neither a suite ({', '.join(registered_suites())}) nor a file or folder")
    return word


def _default_paths(has_duration: bool) -> list[str]:
    others = (suite for suite in registered_suites().values() if not suite.is_built_in)
    return [str(SUITES_FOLDER), *(str(suite.path) for suite in others if suite.runs_unnamed(has_duration))]


def _isolation(paths: list[Path]) -> list[str]:
    """Keeps a project that happens to lie around the suites' install from lending its settings or its conftest.py.

    With any file of the user's own, that project is wanted, and pytest finds its settings as usual.
    """
    if not all(path.is_absolute() and (path == SUITES_FOLDER or suite_of(path)) for path in paths):
        return []
    others = [path if path.is_dir() else path.parent for path in paths if not path.is_relative_to(SUITES_FOLDER)]
    folders = others if len(others) == len(paths) else [*others, SUITES_FOLDER]
    root = os.path.commonpath(folders)
    return ["-c", os.devnull, f"--rootdir={root}", f"--confcutdir={folders[0]}", "-p", "no:cacheprovider"]


def execute(options: argparse.Namespace, pytest_args: list[str]) -> int:
    """Runs pytest with the plugin awake, and gives the exit status."""
    import pytest

    from ascendbench.harness.config.settings import resolve_settings
    from ascendbench.harness.plugin.controller import StartedBy
    from ascendbench.harness.plugin.output import forgiving_stdout
    from ascendbench.harness.ranks.torchrun import torchrun_node

    settings = resolve_settings(vars(options))
    paths = list(dict.fromkeys(map(_locate, options.what))) or _default_paths(bool(settings.duration))
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # another pytest plugin may import torch before ours is asked
    node = torchrun_node()
    if node and (node.is_spare or node.number):
        from ascendbench.harness.run.secondary_host import lend_ranks

        return 0 if node.is_spare else lend_ranks(node, settings, paths)
    arguments = ["-p", "ascendbench.harness.plugin", "-o", "ascendbench=true", *_isolation(list(map(Path, paths)))]
    for option in OPTIONS:
        value = getattr(options, option.field)
        if value is True:
            arguments.append(f"--ascend-{option.name}")
        elif value is not None:
            arguments += [f"--ascend-{option.name}={each}" for each in (value if option.repeats else [value])]
    with contextlib.redirect_stdout(forgiving_stdout()):
        status = pytest.main([*arguments, *paths, *pytest_args], plugins=[StartedBy(["ascendbench", *options.words])])
    if status == pytest.ExitCode.USAGE_ERROR:
        return 2
    return 0 if status == pytest.ExitCode.OK else 1
