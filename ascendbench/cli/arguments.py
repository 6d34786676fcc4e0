"""Adding the options of a run to a command's parser."""

import argparse
from collections.abc import Sequence

from ascendbench.harness.config.options import EMULATOR_OPTIONS, EMULATOR_START, Option


def add_options(parser: argparse.ArgumentParser, options: Sequence[Option]) -> None:
    """Adds the options. `--help` shows those of the emulator apart from the everyday ones."""
    emulator = parser.add_argument_group("emulator options", "These describe an emulated machine. No card is used.")
    for option in options:
        group = emulator if option in (*EMULATOR_OPTIONS, EMULATOR_START) else parser
        group.add_argument(f"--{option.name}", **option.argparse_keywords())
