"""Run a command, and its children, on an emulated Ascend machine."""

import argparse
import os
import signal
from pathlib import Path

from ascendbench.errors import InputError
from ascendbench.harness.options import EMULATOR_OPTIONS


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [options] -- COMMAND..."
    for option in EMULATOR_OPTIONS:
        parser.add_argument(f"--{option.name}", **option.argparse_keywords())


def execute(options: argparse.Namespace, command: list[str]) -> int:
    import subprocess
    import sys
    import tempfile

    from ascendbench.emulator.environment import emulator_environment
    from ascendbench.harness.settings import resolve_settings
    from ascendbench.results.model import EMULATED_NOTICE

    machine = resolve_settings(vars(options)).machine()
    if not command:
        raise InputError("give the command after --, as in `ascendbench emulate -- python train.py`")
    with tempfile.TemporaryDirectory(prefix="ascendbench-") as state:
        environment = {**os.environ, **emulator_environment(machine, Path(state))}
        print(EMULATED_NOTICE, file=sys.stderr)
        try:
            child = subprocess.Popen(command, env=environment)
        except OSError as error:
            raise InputError(f"cannot run {command[0]}: {error.strerror}") from error
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # the terminal sends Ctrl-C to the child as well
        signal.signal(signal.SIGTERM, lambda number, _: child.send_signal(number))
        status = child.wait()
    return status if status >= 0 else 128 - status
