"""What `ascendbench infer` prints for people."""

from typing import Any

from rich.console import Console

from ascendbench.results.model import counted
from ascendbench.results.render.terminal import print_table, say
from ascendbench.results.wording import figure


def print_inference(result: dict[str, Any]) -> None:
    """Prints the document that `--json` would give, as sentences and tables."""
    console = Console(highlight=False)
    if result["notice"]:
        say(console, result["notice"], "bold black on yellow")
    converted = f", converted with the precision mode {result['precision']}" if result["precision"] else ""
    say(console, f"{result['model']} on {result['soc']}{converted}. Loading took {figure(result['load_ms'])} ms.")
    for note in result["notes"]:
        say(console, note, "yellow")
    ports = [(side[:-1], *map(str, port.values())) for side in ("inputs", "outputs") for port in result[side]]
    print_table(console, ("", "name", "dtype", "shape"), ports)
    if result["gears"]:
        say(console, "Gears: " + "; ".join(" ".join(str(list(shape)) for shape in gear) for gear in result["gears"]))

    shapes = " ".join(map(str, result["shapes"]))
    say(
        console,
        f"\n{counted(result['calls'], 'call')} on {counted(result['samples'], 'sample')}, the last of shape {shapes}.",
    )
    rows = [(stage, *map(figure, values.values())) for stage, values in result["latency_ms"].items()]
    print_table(console, ("milliseconds", *result["latency_ms"]["execute"]), rows, numbers=True)
    print_table(
        console,
        ("", "items per second"),
        [(name, figure(rate)) for name, rate in result["items_per_second"].items()],
        numbers=True,
    )

    if not result["accuracy"]:
        say(console, "\nAccuracy was not checked: give the model's ONNX with --onnx.")
        return
    rows = [
        (
            each["output"],
            *(f"{each[key]:.2g}" for key in ("absolute", "relative", "tolerance")),
            f"{each['cosine']:.6f}",
        )
        for each in result["accuracy"]
    ]
    print_table(
        console, ("against ONNX Runtime", "largest error", "relative", "tolerance", "cosine"), rows, numbers=True
    )
    empty = [each["output"] for each in result["accuracy"] if each["passed"] is None]
    if empty:
        say(console, f"\nNot checked, because it was empty on every sample: {', '.join(empty)}", "yellow")
    wrong = [each["output"] for each in result["accuracy"] if each["passed"] is False]
    say(
        console,
        f"\nFAIL: beyond the tolerance: {', '.join(wrong)}" if wrong else "\nPASS",
        "bold red" if wrong else "green",
    )
