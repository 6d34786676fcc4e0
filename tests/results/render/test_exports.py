import copy
import csv
import io
import json
import os
import shutil
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np
import pytest
from markdown_it import MarkdownIt
from playwright.sync_api import sync_playwright
from product import ROOT, command, write
from samples import check, metric, report
from simulations import host_report

from ascendbench.results import compare, load_report, merge
from ascendbench.results.render.exports import EXPORTS, write_all
from ascendbench.results.render.html import render_page

NASTY = "<script>alert('x')</script><img src=x> & \"中文\" ]]> \x00\x1b"
SAMPLE = load_report(ROOT / "reports/sample/report.json")


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text, self.links = [], "", []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("src", "href", "xlink:href")]

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def nasty():
    sweep = [metric(size, name=f"{NASTY}[{NASTY}{size}]", unit=NASTY, size=size, headline=NASTY) for size in (1, 2)]
    failure = check([1], "failed", id=NASTY, message=NASTY, next_step=NASTY, details=NASTY)
    return report(
        check(id=NASTY, metrics=sweep, params={"a": NASTY}),
        failure,
        check([0, 1], metrics=[metric(link=[0, 1], name=NASTY)]),
    )


def pages(whole):
    after = copy.deepcopy(whole)
    after.checks[0].outcome, after.checks[0].message, after.host.name = "error", NASTY, NASTY
    hosts = [host_report(number, np.random.default_rng(number), {(0, 1)}) for number in range(2)]
    fleet = merge([after] if whole.emulated else [after, *hosts], [NASTY + "2"])
    return {"report": whole, "comparison": compare([whole], [after]), "fleet": fleet}


def test_users_text_stays_text_in_html(nasty):
    for name, document in pages(nasty).items():
        page = Page(render_page(name, document))
        assert ("svg" in page.tags, page.tags.count("script"), page.links) == (name != "comparison", 1, ["data:,"])
        assert "<script>alert('x')</script><img src=x> & \"中文\"" in page.text


def test_users_text_stays_text_in_markdown(nasty):
    nasty.checks[1].message += "\n# [a](http://b) `c` | *d*"
    page = Page(MarkdownIt("commonmark").enable("table").render(EXPORTS["markdown"].render(nasty)))
    assert set(page.tags) == {"h2", "p", "strong", "table", "thead", "tbody", "tr", "th", "td"}
    assert "# [a](http://b) `c` | *d*" in page.text


def test_a_formula_stays_text_in_csv():
    whole = report(check(id="=1+1", message=' @a,"中"\nb', metrics=[metric(2.5, name="-x")]))
    (row,) = csv.DictReader(io.StringIO(EXPORTS["csv"].render(whole).removeprefix("\ufeff")))
    assert [row[key] for key in ("check", "metric", "value", "message")] == ["'=1+1", "'-x", "2.5", '\' @a,"中"\nb']


def test_the_trackers_formats():
    whole = report(check(metrics=[metric(2.0, samples=[1, 2, 4]), metric(7.0, name="t", unit="us", better="lower")]))
    for name, value in {"github-bigger": 2, "github-smaller": 7}.items():
        (row,) = json.loads(EXPORTS[name].render(whole))
        assert (row["value"], set(row)) == (value, {"name", "unit", "value", "range", "extra"})
    measures = json.loads(EXPORTS["bencher"].render(whole))["suite/file::test on device 0: bandwidth"]
    assert list(measures.values()) == [{"value": 2, "lower_value": 1, "upper_value": 4}]


def test_users_text_stays_text_in_junit(nasty):
    failure = ElementTree.fromstring(EXPORTS["junit"].render(nasty)).find(".//failure")
    assert failure.get("message") == NASTY.replace("\x00\x1b", "\\x00\\x1b")


@pytest.mark.parametrize("failing", [report(), report(check(), complete=False), report(check(outcome="not_run"))])
def test_junit_is_red_whenever_the_run_is(failing):
    assert ElementTree.fromstring(EXPORTS["junit"].render(failing)).get("errors") == "1"


@pytest.mark.parametrize("name", EXPORTS)
def test_every_file_of_an_emulated_run_says_so_at_the_top(name):
    assert "EMULATED" in EXPORTS[name].render(SAMPLE)[:400]
    assert "emulated run" not in EXPORTS[name].render(report(check())).lower()


def test_pytest_benchmark_reads_our_file(tmp_path):
    write_all(SAMPLE, tmp_path)
    done = command(sys.executable, "-m", "pytest_benchmark", "compare", tmp_path / "benchmarks.json", cwd=tmp_path)
    assert "test_host_to_device[64MiB] bandwidth @1" in done.stdout, done.stderr


def test_the_pages_in_a_browser(tmp_path):
    path = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not path and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    with sync_playwright() as playwright:
        tab, trouble = playwright.chromium.launch(executable_path=path).new_page(), []
        for event in ("console", "pageerror", "request"):
            tab.on(
                event, lambda what: trouble.append(what) if not getattr(what, "url", "").startswith("file:") else None
            )
        for name, document in reversed(pages(SAMPLE).items()):
            tab.goto(write(tmp_path / f"{name}.html", render_page(name, document)).as_uri())
            assert tab.inner_text("body").startswith("EMULATED")
        charts = tab.locator("figure:visible > svg")
        assert charts.count() >= 10
        tab.fill("#filter", "HOST_TO_device")
        assert 0 < charts.count() <= 5
        rows = tab.locator("tbody.item:visible").all_inner_texts()
        assert (len(rows), all("host_to_device" in row for row in rows)) == (4 * len(SAMPLE.devices), True)
        assert tab.pdf().startswith(b"%PDF")
    assert trouble == []
