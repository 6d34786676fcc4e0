"""Validate and benchmark this machine's devices, and write the reports."""

import argparse
import os
from pathlib import Path

from ascendbench.errors import InputError
from ascendbench.harness.config.options import OPTIONS
from ascendbench.harness.config.suites import SUITES_FOLDER, suite_names


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [SUITE|PATH ...] [options] [-- PYTEST_ARGS]"
    parser.add_argument(
        "what", nargs="*", metavar="SUITE|PATH", help=f"{', '.join(suite_names())} (default: all), or your own tests"
    )
    for option in OPTIONS:
        parser.add_argument(f"--{option.name}", **option.argparse_keywords())


def _locate(word: str) -> str:
    """A suite's name wins over a folder of that name, which can be written ./NAME."""
    if word.lower() in suite_names():
        return str(SUITES_FOLDER / word.lower())
    if not os.path.exists(word.partition("::")[0]):
        raise InputError(f"{word!r} is neither a suite ({', '.join(suite_names())}) nor a file or folder")
    return word


def execute(options: argparse.Namespace, pytest_args: list[str]) -> int:
    import pytest

    from ascendbench.harness.config.settings import resolve_settings
    from ascendbench.harness.ranks.torchrun import torchrun_node

    settings = resolve_settings(vars(options))
    paths = list(dict.fromkeys(map(_locate, options.what))) or [str(SUITES_FOLDER)]
    os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # another pytest plugin may import torch before ours is asked
    if (node := torchrun_node()) and (node.is_spare or node.number):
        from ascendbench.harness.run.secondary_host import lend_ranks

        return 0 if node.is_spare else lend_ranks(node, settings, paths)
    arguments = ["-p", "ascendbench.harness.plugin", "-o", "ascendbench=true"]
    if all(Path(path).is_relative_to(SUITES_FOLDER) for path in paths):
        # A project that happens to lie around the install must not lend its pytest settings or its conftest.py.
        arguments += ["-c", os.devnull, f"--rootdir={SUITES_FOLDER}", f"--confcutdir={SUITES_FOLDER}"]
        arguments += ["-p", "no:cacheprovider"]
    for option in OPTIONS:
        value = getattr(options, option.field)
        for each in [] if value is None else value if option.repeats else [value]:
            arguments.append(f"--ascend-{option.name}" + ("" if each is True else f"={each}"))
    status = pytest.main([*arguments, *paths, *pytest_args])
    return {pytest.ExitCode.OK: 0, pytest.ExitCode.USAGE_ERROR: 2}.get(pytest.ExitCode(status), 1)
