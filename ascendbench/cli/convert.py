"""Convert an ONNX model to an offline model, with CANN's atc."""

import argparse
import re
from pathlib import Path

from ascendbench.cli.on_target import add_target_options, rerun_if_emulated

PRECISION_HELP = "origin (the default: as the graph has it), fp16, mixed_float16, mixed_bfloat16 or cube_fp16in_fp32out"


def _gears(text: str) -> list[tuple[int, ...]]:
    text = text.replace(" ", "")
    if not re.fullmatch(r"\d+([,;]\d+)*;?", text):
        raise argparse.ArgumentTypeError(f"{text!r} is not whole numbers, with commas and semicolons between them")
    return [tuple(map(int, gear.split(","))) for gear in text.rstrip(";").split(";")]


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's options to its parser."""
    parser.usage = "%(prog)s MODEL.onnx [-o MODEL.om] [options] [-- ATC_ARGS]"
    parser.add_argument("model", type=Path, metavar="MODEL.onnx")
    parser.add_argument("-o", "--output", type=Path, metavar="MODEL.om", help="default: beside the ONNX")
    parser.add_argument("--soc", metavar="NAME", help="such as Ascend910B3 (default: this machine's)")
    parser.add_argument("--input-shape", default="", metavar="SHAPES", help="such as 'ids:1,128;image:1~8,3,-1,-1'")
    gears = parser.add_mutually_exclusive_group()
    gears.add_argument("--batch-sizes", type=_gears, default=[], metavar="1,4,16", help="gears for a first axis of -1")
    gears.add_argument(
        "--image-sizes", type=_gears, default=[], metavar="H,W;H,W", help="gears for a height and width of -1"
    )
    gears.add_argument("--dims", type=_gears, default=[], metavar="A,B;A,B", help="gears with a number for each -1")
    parser.add_argument("--input-format", type=str.upper, metavar="NCHW|NHWC|ND")
    parser.add_argument("--precision", type=str.lower, default="origin", metavar="MODE", help=PRECISION_HELP)
    parser.add_argument("--no-cache", action="store_true", help="convert even if the same was converted before")
    add_target_options(parser)


def execute(options: argparse.Namespace, atc_arguments: list[str]) -> int:
    """Converts the model, says where it was written, and returns the exit status."""
    if (status := rerun_if_emulated(options)) is not None:
        return status
    from ascendbench.emulator.atc.container import PLATFORM
    from ascendbench.inference.atc_flags import AtcFlags
    from ascendbench.inference.conversion import convert, detect_soc
    from ascendbench.inference.om import check_model_file

    theirs = AtcFlags(atc_arguments)
    soc = theirs.values.get("soc_version") or options.soc or detect_soc()
    output = convert(
        options.model,
        options.output or options.model.with_name(f"{options.model.stem}.om"),
        soc=soc,
        input_shape=options.input_shape,
        batch_sizes=[size for gear in options.batch_sizes for size in gear],
        image_sizes=options.image_sizes,
        dims=options.dims,
        input_format=options.input_format,
        precision=options.precision,
        atc_arguments=atc_arguments,
        cache=not options.no_cache,
        note=print,
    )
    if check_model_file(output) == PLATFORM:
        print("EMULATED: this model runs on the emulator only. Convert it again on a machine that has CANN.")
    print(f"Wrote {output}, for {soc}, with the precision mode {theirs.precision or options.precision}.")
    return 0
