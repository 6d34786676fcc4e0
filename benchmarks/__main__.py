"""Prints each figure beside its target, and exits with 1 if any misses."""

import argparse
import importlib
import sys

from benchmarks.figures import Figure

NAMES = ("quick_run",)


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(NAMES)} (default: all)")
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"there is no benchmark {unknown.pop()}")
    figures: list[Figure] = []
    for name in names:
        for figure in importlib.import_module(f"benchmarks.{name}").measure():
            print(figure, flush=True)
            figures.append(figure)
    return 0 if all(figure.met for figure in figures) else 1


sys.exit(main())
