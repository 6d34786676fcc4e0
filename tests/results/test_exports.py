import os
import re
import shutil
import sys
from html.parser import HTMLParser
from xml.etree import ElementTree

import pytest
from product import ROOT, command
from samples import check, metric, report

from ascendbench.results import load_report
from ascendbench.results.exports import EXPORTS, write_all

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
    return report(check(id=NASTY, metrics=sweep, params={"a": NASTY}), failure, check([0, 1], metrics=sweep))


def test_users_text_stays_text_in_html(nasty):
    page = Page(EXPORTS["html"].render(nasty))
    assert "svg" in page.tags
    assert not {"script", "img"} & set(page.tags)
    assert "<script>alert('x')</script><img src=x> & \"中文\"" in page.text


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


def test_the_page_in_a_browser(tmp_path):
    browser = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
    if not browser and not os.environ.get("CI"):
        pytest.skip("needs chromium on PATH, or its path in CHROMIUM")
    write_all(SAMPLE, tmp_path)
    flags = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-background-networking"]
    flags += ["--disable-component-update", "--disable-sync", f"--user-data-dir={tmp_path / 'profile'}"]
    flags += ["--no-sandbox"] if os.geteuid() == 0 else []
    done = command(browser, *flags, "--enable-logging=stderr", "--dump-dom", (tmp_path / "report.html").as_uri())
    page = Page(done.stdout)
    assert re.search(r"<body>\s*<div class=\"notice\">EMULATED", done.stdout)
    assert page.tags.count("svg") >= 5
    assert "between devices" in page.text
    assert page.links == ["data:,"]
    assert "CONSOLE" not in done.stderr  # where a request that the page's own policy blocked would show too
