"""Merge many hosts' reports, and rank the cards that stand out."""

import argparse
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from ascendbench.cli.outputs import add_output_options, deliver, tables_of
from ascendbench.errors import InputError
from ascendbench.language import translated

if TYPE_CHECKING:
    from rich.console import Console

    from ascendbench.harness.config.tables import Tables
    from ascendbench.results import Fleet, Report

_MOST_SUSPECTS = 30


def configure(parser: argparse.ArgumentParser) -> None:
    """Adds the command's arguments to its parser."""
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a report, or a folder of them")
    parser.add_argument("--expect-hosts", metavar="FILE|RANGE", help="the hosts that must have reported")
    add_output_options(parser, "fleet")


def show_fleet(console: "Console", fleet: "Fleet") -> None:
    """Prints the verdict, and what stands against each host."""
    from ascendbench.results.fleet.merge import fleet_headline
    from ascendbench.results.model import counted
    from ascendbench.results.render.hosts import HOW_TO_END, describe_known, describe_missing, describe_passes
    from ascendbench.results.render.terminal import print_advice, say
    from ascendbench.results.terms import describe_requirement
    from ascendbench.results.wording import first_lines, listed

    say(console, f"{fleet_headline(fleet)}.", "bold")
    say(console, describe_passes(fleet.standing))
    for required in fleet.required:
        say(console, f"Required: {describe_requirement(required)}.")
    for group in fleet.groups:
        stack = ", ".join(f"{name} {version}" for name, version in group.stack.items())
        counts = f"{counted(group.metrics, 'figure')}, {group.inconclusive} inconclusive"
        say(console, f"{counted(group.cards, 'card')} of {group.soc} at {group.level} ({stack}): {counts}.")
    if fleet.missing:
        say(console, f"\nNever reported: {listed(fleet.missing, _MOST_SUSPECTS, ', ')}.", "red")
    if fleet.stale:
        say(console, f"\nStale: {', '.join(fleet.stale)}.", "red")
    never = {host.host for host in fleet.standing if not host.no_report}.intersection(fleet.missing)
    lacks = ((host.host, " ".join([describe_missing(host), *host.shortfalls]).strip()) for host in fleet.standing)
    lines = [f"{name}: {translated(text)}" for name, text in lacks if text and name not in never]
    for line in first_lines(lines, _MOST_SUSPECTS, "such hosts"):
        say(console, line, "red")
    known = [f"{host.host}: {line}" for host in fleet.standing for line in describe_known(host.known)]
    for line in first_lines(known, _MOST_SUSPECTS, "known failures"):
        say(console, line, "yellow")
    for note in (*fleet.notes, *first_lines(fleet.remarks, _MOST_SUSPECTS, "remarks on hosts")):
        say(console, note, "yellow")
    for line in fleet.odd_versions:
        say(console, f"Odd version: {line}", "yellow")
    for each in fleet.suspects[:_MOST_SUSPECTS]:
        serial = f" ({each.serial})" if each.serial else ""
        say(console, f"\n{each.name}{serial}: {each.finding}", "bold red")
        for reason in each.reasons:
            say(console, f"  {reason}")
        if each.more_reasons:
            say(console, f"  And {len(each.more_reasons)} more; --out writes a page of them all.")
        print_advice(console, each.cause_in_words, each.next_step, each.repeat)
    if fleet.suspects[_MOST_SUSPECTS:]:
        say(console, f"\nAnd {len(fleet.suspects) - _MOST_SUSPECTS} more; --out writes a page of them all.")
    if fleet.suspects or fleet.incomplete:
        say(console, f"\n{HOW_TO_END.format(folder='DIR')}")


def fleet_of(paths: Sequence[Path], expected: Sequence[str], tables: "Tables", out: Path | None) -> "Fleet":
    """Merges the reports under the paths. Its links lead from a page in `out`."""
    from ascendbench.results.fleet.merge import merge
    from ascendbench.results.standing.ledger import Unreadable
    from ascendbench.results.standing.reducer import id_of
    from ascendbench.results.store.files import address_of, find_reports, load_report
    from ascendbench.results.store.history import decisions_under, readable

    files, unreadable, pages = find_reports(*paths), list[Unreadable](), {}

    def reports() -> "Iterator[Report]":
        for file, report in readable(files, load_report, unreadable):
            address = address_of(file, out or Path.cwd())
            pages.update({id_of(report, node): address for node in {0, *(member.node for member in report.ranks)}})
            yield report

    fleet = merge(
        reports(), expected, tables.tolerance, decisions_under(*paths), unreadable, tables.require, tables.known
    )
    if len(unreadable) == len(files) and not any(file.is_attempt for file in unreadable):
        raise InputError(unreadable[0].error)
    for run in (run for host in fleet.standing for run in host.ran):
        run.page = pages[run.id]
    return fleet


def execute(options: argparse.Namespace, extra: list[str]) -> int:
    """Merges the reports. The exit status is 0 for pass, 1 for fail and 3 for inconclusive."""
    from ascendbench.results.fleet.host_lists import hosts_named

    expected = hosts_named(options.expect_hosts) if options.expect_hosts is not None else []
    fleet = fleet_of([*options.paths, *map(Path, extra)], expected, tables_of(options), options.out)
    return deliver("fleet", fleet, show_fleet, options.out, options.json)
