"""The page of 16 devices at `full`. It has every check of such a run, each filled in from the sample report."""

import copy
import os
import re
import shutil
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from msgspec.structs import replace
from playwright.sync_api import Page, sync_playwright

from ascendbench.results import Check, Report, load_report
from ascendbench.results.render.html import render_html
from ascendbench.results.sizes import parse_size
from ascendbench.results.wording import base_title_of
from benchmarks.commands import ASCENDBENCH, output_of
from benchmarks.figures import Figure

DEVICES, ROUNDS = 16, 5
SAMPLE = Path(__file__).parents[1] / "reports/sample/report.json"
PAINTED = "new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def listed_checks() -> list[tuple[str, list[int]]]:
    words = ["run", "--level=full", f"--emulator-devices={DEVICES}", "--", "--collect-only"]
    found = re.findall(r"^(\S+::.*?)(?: on devices? ([\d, ]+))?$", output_of(*ASCENDBENCH, *words), re.MULTILINE)
    return [(id, [int(each) for each in devices.split(",") if each]) for id, devices in found]


def filled_in(id: str, devices: list[int], model: Check) -> Check:
    variant = id.partition("[")[2][:-1] or None
    title = base_title_of(model) + (f" ({variant})" if variant else "")
    check = replace(copy.deepcopy(model), id=id, suite=id.partition("/")[0], devices=devices)
    check.title, check.variant = title, variant
    for metric in check.metrics:
        if variant and re.fullmatch(r"\d+[KMG]?i?B", variant):
            metric.size = parse_size(variant)
    return check


def large_report(checks: list[tuple[str, list[int]]]) -> Report:
    sample, random = load_report(SAMPLE), np.random.default_rng(0)
    sound = (check for check in sample.checks if check.cause is None)
    models = {name: check for check in sound for name in (check.base_id, check.id)}
    other = next(check for check in sample.checks if check.metrics and check.outcome == "passed")
    filled = [filled_in(id, own, models.get(id) or models.get(id.partition("[")[0], other)) for id, own in checks]
    devices = [replace(sample.devices[0], id=id) for id in range(DEVICES)]
    for device in devices:
        names = ("temperature, C", "core clock, MHz", "power, W")
        device.telemetry = {name: list(enumerate(random.uniform(50, 90, 240).tolist())) for name in names}
    return replace(sample, verdict="pass", reasons=[], level="full", devices=devices, checks=filled)


def seconds_to_open(tab: Page, path: Path) -> float:
    tab.goto("about:blank")
    began = time.perf_counter()
    tab.goto(path.as_uri())
    tab.evaluate(PAINTED)
    return time.perf_counter() - began


def measure() -> Iterator[Figure]:
    report = large_report(listed_checks())
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        large, small = Path(name, "large.html"), Path(name, "small.html")
        large.write_text(render_html(report), encoding="utf-8")
        small.write_text(render_html(load_report(SAMPLE)), encoding="utf-8")
        browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
        tab = browser.new_page()
        rounds = [(seconds_to_open(tab, small), seconds_to_open(tab, large)) for _ in range(ROUNDS)]
        megabytes = large.stat().st_size / 1e6
    baseline, seconds = map(statistics.median, zip(*rounds, strict=True))
    note = f"{len(report.checks):,} checks in {megabytes:.1f} MB, and {seconds / baseline:.1f} times the sample's page."
    yield Figure("opening the page of 16 devices at full, seconds", seconds, most=1, note=note)
