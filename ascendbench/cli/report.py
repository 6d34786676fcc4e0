"""Show or convert stored reports, and make the report of a run that was killed."""

import argparse
import sys
from pathlib import Path

from ascendbench.errors import InputError

FORMATS = (
    "text",
    "html",
    "json",
    "junit",
    "benchmarks",
    "markdown",
    "csv",
    "github-bigger",
    "github-smaller",
    "bencher",
    "prometheus",
)


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a report or journal, or a folder of them")
    parser.add_argument("--format", choices=FORMATS, type=str.lower, default="text", help="default: text")
    parser.add_argument("--anonymise", action="store_true", help="leave out host names and serials")
    parser.add_argument("--out", type=Path, metavar="DIR", help="write there and not to standard output")


def execute(options: argparse.Namespace, extra: list[str]) -> int:
    """Shows or converts each report. The exit status tells whether they could be read, not what they say."""
    from rich.console import Console

    from ascendbench.results.render.anonymity import anonymised
    from ascendbench.results.render.exports import EXPORTS, write_all, write_export
    from ascendbench.results.render.terminal import print_summary
    from ascendbench.results.store.files import REPORT, find_reports, is_journal, load_report
    from ascendbench.results.store.journal import is_being_written

    files = find_reports(*options.paths, *map(Path, extra))
    export = EXPORTS.get(options.format)
    if export and len(files) > 1 and not options.out:
        raise InputError(f"{len(files)} reports cannot all go to standard output as {options.format}; set --out")
    if options.out and not export:
        raise InputError(f"--out needs a --format other than text: {', '.join(EXPORTS)}")

    for number, file in enumerate(files, 1):
        report = load_report(file)
        if is_journal(file) and not is_being_written(file) and not file.with_name(REPORT).exists():
            try:
                write_all(report, file.parent)
                print(f"Wrote the reports of the killed run to {file.parent}", file=sys.stderr)
            except OSError as error:
                print(f"Cannot write the killed run's reports to {file.parent}: {error.strerror}", file=sys.stderr)
        report = anonymised(report) if options.anonymise else report
        if export is None:
            page = file.with_name(EXPORTS["html"].file)
            print_summary(Console(highlight=False), report, page if page.exists() else None)
        elif options.out is None:
            sys.stdout.buffer.write(export.render(report).encode())
        else:
            folder = options.out / f"{number}-{file.absolute().parent.name}" if len(files) > 1 else options.out
            if options.anonymise and folder.resolve() == file.resolve().parent:
                raise InputError(f"that would replace the report in {folder}; give another --out")
            try:
                folder.mkdir(parents=True, exist_ok=True)
                write_export(report, export, folder)
            except OSError as error:
                raise InputError(f"cannot write to {folder}: {error.strerror}") from error
    return 0
