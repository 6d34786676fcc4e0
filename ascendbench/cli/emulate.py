"""Run a command, and its children, on an emulated Ascend machine."""

import argparse
import os
import signal
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.cli.arguments import add_options
from ascendbench.errors import InputError
from ascendbench.harness.config.options import EMULATOR_OPTIONS

if TYPE_CHECKING:
    from ascendbench.emulator.machine import Machine


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to its parser."""
    parser.usage = "%(prog)s [options] -- COMMAND..."
    add_options(parser, EMULATOR_OPTIONS)


def run_emulated(machine: "Machine", command: list[str], variables: dict[str, str]) -> int:
    """Runs `command` on a new emulated machine, with `variables` added to its environment.

    Gives its exit status as a shell would. Raises InputError if it succeeded and a planted failure never happened.
    """
    import subprocess
    import tempfile

    from ascendbench.emulator.environment import emulator_environment
    from ascendbench.emulator.failing_calls import describe_unfired

    with tempfile.TemporaryDirectory(prefix="ascendbench-") as state:
        try:
            child = subprocess.Popen(
                command, env={**os.environ, **emulator_environment(machine, Path(state)), **variables}
            )
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends Ctrl-C to the child as well
        signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
        status = child.wait()
        unfired = describe_unfired(machine.failing_calls, Path(state))
    if unfired and status == 0:
        raise InputError(unfired)
    if unfired:  # the command's own failure is kept, and must not be taken for the planted one
        print(unfired, file=sys.stderr)
    return status if status >= 0 else 128 - status


def execute(options: argparse.Namespace, command: list[str]) -> int:
    """Runs the command on the machine that the options describe, and gives its exit status."""
    from ascendbench.harness.config.settings import resolve_settings
    from ascendbench.results.model import EMULATED_NOTICE

    machine = resolve_settings(vars(options)).machine()
    if not command:
        raise InputError("give the command after --, as in `ascendbench emulate -- python train.py`")
    print(EMULATED_NOTICE, file=sys.stderr)
    return run_emulated(machine, command, {})
