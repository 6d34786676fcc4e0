"""For commands that call CANN in their own process: starting them again on the emulator where that is the target."""

import argparse
import sys

from ascendbench.cli.arguments import add_options
from ascendbench.harness.config.options import EMULATOR_OPTIONS


def add_target_options(parser: argparse.ArgumentParser) -> None:
    """Adds `--target` and the emulator's options to a command."""
    choices = ("auto", "npu", "emulator")
    parser.add_argument(
        "--target", choices=choices, type=str.lower, default="auto", help="as for `run` (default: auto)"
    )
    add_options(parser, EMULATOR_OPTIONS)


def rerun_if_emulated(options: argparse.Namespace) -> int | None:
    """Runs the command again on the emulator if that is its target, and gives the exit status. Otherwise gives None."""
    import os

    from ascendbench.cli.emulate import run_emulated
    from ascendbench.emulator.machine import VARIABLE
    from ascendbench.harness.config.settings import resolve_settings
    from ascendbench.harness.machine.targets import needs_emulator_for_cann

    settings = resolve_settings(
        {"target": options.target, **{each.field: getattr(options, each.field) for each in EMULATOR_OPTIONS}}
    )
    if f"{VARIABLE}_RERUN" in os.environ or not needs_emulator_for_cann(settings):
        return None
    return run_emulated(
        settings.machine(), [sys.executable, "-m", "ascendbench", *options.words], {f"{VARIABLE}_RERUN": "1"}
    )
