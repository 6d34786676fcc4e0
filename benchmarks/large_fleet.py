"""`fleet` on made-up reports: 8 cards a host, with 100 metrics a card at 1% noise, and three cards 12% slow."""

import json
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from playwright.sync_api import sync_playwright

from ascendbench.results.model import Check, Device, Host, Metric, Report
from ascendbench.results.store.files import render_json
from benchmarks.commands import ASCENDBENCH, Usage, usage_of
from benchmarks.figures import Figure

SLOW = {("host-7", 3), ("host-500", 0), ("host-1023", 7)}


def made_up(host: str, random: np.random.Generator) -> Report:
    checks = []
    for device in range(8):
        values = (
            np.arange(1, 101) * np.exp(0.01 * random.standard_normal(100)) / (1.12 if (host, device) in SLOW else 1)
        )
        for number, value in enumerate(values.tolist()):
            metric = Metric(name="rate", value=value, unit="GB/s", better="higher", method="", samples=[value] * 10)
            metric.headline = f"figure {number}" if number < 12 else None
            checks.append(Check(id=f"s::t{number}", suite="s", devices=[device], outcome="passed", metrics=[metric]))
    devices = [Device(id=id, name="made up") for id in range(8)]
    return Report(
        verdict="pass",
        complete=True,
        target="emulator",
        emulated=True,
        started="2026-01-01T00:00:00+00:00",
        host=Host(name=host),
        stack={},
        devices=devices,
        checks=checks,
    )


def timed(files: list[Path], out: Path) -> Usage:
    return usage_of(*ASCENDBENCH, "fleet", *files, "--out", out)


def measure() -> Iterator[Figure]:
    with tempfile.TemporaryDirectory() as name:
        folder, random = Path(name), np.random.default_rng(0)
        files = [folder / f"host-{number}.json" for number in range(1280)]
        for file in files:
            file.write_text(render_json(made_up(file.stem, random)))
        growth = timed(files, folder).seconds / timed(files[:128], folder).seconds
        usage = timed(files[:1024], folder)
        found = {(each["host"], each["device"]) for each in json.loads((folder / "fleet.json").read_text())["suspects"]}
        with sync_playwright() as playwright:
            browser = playwright.chromium.launch(executable_path=os.environ.get("CHROMIUM") or shutil.which("chromium"))
            tab, began = browser.new_page(), time.perf_counter()
            tab.goto((folder / "fleet.html").as_uri())
            opening = time.perf_counter() - began
    yield Figure("1,024 hosts: cards missed or wrongly named", len(found ^ SLOW), most=0)
    yield Figure("1,024 hosts, seconds", usage.seconds, most=60)
    yield Figure("1,024 hosts, MiB", usage.mebibytes, most=2048)
    yield Figure("1,280 hosts over 128", growth, most=12)
    yield Figure("opening the fleet's page, seconds", opening, most=3)
