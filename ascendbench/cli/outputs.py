"""What `compare` and `fleet` have in common."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ascendbench.cli.arguments import add_language_option
from ascendbench.errors import InputError

if TYPE_CHECKING:
    from ascendbench.harness.config.tables import Tables

_FILES = {"comparison": ("comparison.json", "comparison.html"), "fleet": ("fleet.json", "fleet.html", "hosts.csv")}


def add_output_options(parser: argparse.ArgumentParser, name: str) -> None:
    """Adds --config, --json, --out and --lang, for the document with that name."""
    parser.add_argument("--config", type=Path, metavar="FILE", help="a run's config, for its rules")
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    parser.add_argument("--out", type=Path, metavar="DIR", help=f"write {', '.join(_FILES[name])} there")
    add_language_option(parser)


def tables_of(options: argparse.Namespace) -> "Tables":
    """Reads the tables of the config that --config names."""
    from ascendbench.harness.config.settings import read_config
    from ascendbench.harness.config.tables import Tables

    tables: Tables = read_config(options.config)["tables"] if options.config else Tables()
    return tables


def require_room(name: str, out: Path) -> None:
    """Raises `InputError` if a file of the user's is where one of the document's would go."""
    from ascendbench.results.render.hosts_table import HOSTS_SIGN
    from ascendbench.results.render.html import PAGE_SIGN
    from ascendbench.results.store.files import JSON_SIGN
    from ascendbench.writing import require_replaceable

    for file, sign in zip(_FILES[name], (JSON_SIGN, PAGE_SIGN, HOSTS_SIGN), strict=False):
        require_replaceable(out / file, sign)


def deliver(name: str, document: Any, show: Callable[[Any, Any], None], out: Path | None, as_json: bool) -> int:
    """Writes and prints a comparison or a fleet, and gives the exit status of its verdict."""
    from rich.console import Console
    from rich.text import Text

    from ascendbench.language import keeping, translated
    from ascendbench.results.privacy.scrubber import scrubbed
    from ascendbench.results.render.hosts_table import render_hosts
    from ascendbench.results.render.html import render_page, users_texts_in
    from ascendbench.results.render.terminal import say
    from ascendbench.results.store.files import render_json
    from ascendbench.results.wording import printable
    from ascendbench.writing import write_atomically

    document = scrubbed(document)  # the reports of an earlier release may hold secrets
    if out:
        require_room(name, out)
        renderers: list[Callable[[Any], str]] = [render_json, lambda each: render_page(name, each), render_hosts]
        try:
            out.mkdir(parents=True, exist_ok=True)
            write_atomically(
                {out / file: render(document) for file, render in zip(_FILES[name], renderers, strict=False)}
            )
        except OSError as error:
            raise InputError(f"cannot write to {out}: {error.strerror}") from error
    if as_json:
        sys.stdout.buffer.write(render_json(document).encode())
    else:
        console = Console(highlight=False)
        if document.notice:
            say(console, document.notice, "bold black on yellow")
        with keeping(users_texts_in(document)):
            show(console, document)
        if out:
            line = translated("Page: {}").format(out / f"{name}.html")  # no word of a path may be translated
            console.print(Text(printable(f"\n{line}")), soft_wrap=True)
    return {"pass": 0, "fail": 1, "inconclusive": 3}[document.verdict]
