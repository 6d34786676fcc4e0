"""For commands that call CANN in their own process: starting them again on the emulator where that is the target."""

import argparse
import sys

from ascendbench.harness.config.options import EMULATOR_OPTIONS


def add_target_options(parser: argparse.ArgumentParser) -> None:
    choices = ("auto", "npu", "emulator")
    parser.add_argument(
        "--target", choices=choices, type=str.lower, default="auto", help="as for `run` (default: auto)"
    )
    for option in EMULATOR_OPTIONS:
        parser.add_argument(f"--{option.name}", **option.argparse_keywords())


def rerun_if_emulated(options: argparse.Namespace) -> int | None:
    """The command's exit status if it has been run on the emulator, or None if it is to go on here."""
    import os

    from ascendbench.cli.emulate import run_emulated
    from ascendbench.emulator.machine import VARIABLE
    from ascendbench.harness.config.settings import resolve_settings
    from ascendbench.harness.machine.targets import ascend_signs

    settings = resolve_settings(
        {"target": options.target, **{each.field: getattr(options, each.field) for each in EMULATOR_OPTIONS}}
    )
    if settings.target == "npu" or f"{VARIABLE}_RERUN" in os.environ:
        return None
    if settings.target == "auto" and not settings.emulator_options_given and next(ascend_signs(), None):
        return None
    return run_emulated(
        settings.machine(), [sys.executable, "-m", "ascendbench", *options.words], {f"{VARIABLE}_RERUN": "1"}
    )
