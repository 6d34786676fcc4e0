"""Judging in real runs."""

import subprocess
import sys
from xml.etree import ElementTree

import pytest
from product import ASCENDBENCH, Run, command, write
from samples import check, report

from ascendbench.results.store.files import render_json
from ascendbench.results.store.history import History

FIGURES = """
import os, pathlib

def test_steady(device, measure):
    measure.record("speed", float(os.environ["SPEED"]), "GB/s", better="higher", method="made up")

def test_hiccup(device, measure):
    hiccup = pathlib.Path("hiccup")
    measure.record("speed", 1 if hiccup.exists() else 100, "GB/s", better="higher", method="made up")
    hiccup.unlink(missing_ok=True)
"""


def test_history_from_the_first_run_to_an_accepted_step(tmp_path):
    def night(speed, status, *options):
        words = [write(tmp_path / "test_it.py", FIGURES), "--target=cpu", "--history=past"]
        return Run(tmp_path, *words, pytest_args=options, SPEED=str(speed)).wait(status)

    assert "no baseline" in night(100, 0).text
    history = History(tmp_path / "past")
    (stored,) = history.folder.glob("*/report.json")
    for number in range(4):
        write(history.folder / f"{number}.json", stored.read_text().replace('"id": "', f'"id": "{number}', 1))
    broken = write(history.folder / "cut/report.json", stored.read_text()[:500])
    (tmp_path / "hiccup").touch()

    run = night(80, 1, "--junitxml=own.xml")
    assert run.outcomes([0]) == ["failed", "passed"]
    assert run.check("steady")["metrics"][0]["repeats"] == [80] * 3
    assert "25.0% worse in 3 further measurements" in run.check("steady")["message"]
    assert (str(broken) in run.text, broken.exists()) == (True, True)
    for file in (run.out / "junit.xml", tmp_path / "own.xml"):
        assert [len(ElementTree.parse(file).findall(f".//{tag}")) for tag in ("testcase", "failure")] == [2, 1]

    assert command(*ASCENDBENCH, "history", "accept", history.folder).returncode == 2
    assert command(*ASCENDBENCH, "history", "accept", history.folder, "--reason=新固件").returncode == 0
    assert night(80, 0).check("steady")["metrics"][0]["verdict"] == "pass"
    assert "accept *: 新固件" in command(*ASCENDBENCH, "history", "show", history.folder).stdout


def test_derived_limits_and_patterns_that_match_nothing(tmp_path):
    def run(speed, status, config):
        words = [
            write(tmp_path / "test_it.py", FIGURES),
            "--target=cpu",
            "--config",
            write(tmp_path / "c.toml", config),
        ]
        return Run(tmp_path, *words, SPEED=str(speed)).wait(status)

    limits = command(*ASCENDBENCH, "limits", run(100, 0, "").out).stdout
    slow = run(90, 1, limits + '[[limit]]\ncheck = "it::*"\nmetric = "sped"\nleast = 1')
    assert [each["outcome"] for each in slow.checks()] == ["failed", "passed", "error"]
    assert "against 95.2 for the limit" in slow.text
    assert command(*ASCENDBENCH, "limits", slow.out).returncode == 2
    assert "'it::test_stedy', matches nothing" in run(1, 2, '[[limit]]\ncheck = "it::test_stedy"\nleast = 1').text
    assert "unknown field `lest`" in run(1, 2, "[[limit]]\nlest = 1").text


def test_kinds_of_run_never_mix(tmp_path):
    history = History(tmp_path)
    for number, fields in enumerate([{}, {}, {"emulated": True}, {"level": "full"}, {"complete": False}]):
        history.add(report(check(), id=str(number), **fields))
    assert [run.id for run in history.past_of(report()).runs] == ["0", "1"]


def test_several_writers_that_are_killed(tmp_path):
    sample = write(tmp_path / "sample", render_json(report(*[check()] * 500)))
    code = "import sys, pathlib, uuid; from ascendbench.results import load_report\n"
    code += "from ascendbench.results.store import history\n"
    code += "run = load_report(sys.argv[1])\nwhile True:\n"
    code += "    run.id = uuid.uuid4().hex; history.History(pathlib.Path(sys.argv[2])).add(run); print(flush=True)"
    words = [sys.executable, "-c", code, sample, tmp_path / "past"]
    writers = [subprocess.Popen(words, stdout=subprocess.PIPE) for _ in range(3)]
    for writer in writers:
        writer.stdout.read(10)
        writer.kill()
    written = 30 + sum(len(writer.communicate()[0]) for writer in writers)
    history = History(tmp_path / "past")
    assert (len(history.past_of(report()).runs) >= written, history.problems) == (True, [])


@pytest.mark.parametrize(
    ("fault", "suite", "selection", "devices"),
    [
        ("slow-copy", "transfer", "test_host_to_device and 4MiB", 2),
        ("slow-compute", "compute", "test_square and int8", 2),
        ("slow-link", "mesh", "test_pairs", 3),
    ],
)
def test_a_slow_card_is_named(tmp_path, fault, suite, selection, devices):
    options = [f"--fault={fault}@1", f"--emulator-devices={devices}"]
    run = Run(tmp_path, suite, *options, pytest_args=["-k", selection]).wait(1)
    assert [id for id, verdict in run.verdicts.items() if verdict == "fail"] == [1]
    assert "for its peers" in run.text


def test_a_figure_of_the_hosts_blames_no_card(tmp_path):
    code = """
import time

def test_wait(device, measure):
    for peers in (False, True):
        measure(lambda: time.sleep(0.002 + 0.02 * device.id), name=f"{peers=}", clock="host", peers=peers)
"""
    run = Run(tmp_path, write(tmp_path / "test_wait.py", code), "--target=emulator").wait(1)
    (slow,) = (each for each in run.checks() if each["devices"] == [1])
    assert [metric["verdict"] for metric in slow["metrics"]] == ["unjudged", "fail"]


@pytest.mark.acceptance
@pytest.mark.parametrize("fault", ["slow-copy", "slow-compute", "slow-link"])
def test_a_slow_card_is_named_in_the_default_run(tmp_path, fault):
    run = Run(tmp_path, f"--fault={fault}@1", "--emulator-devices=4").wait(1)
    assert run.verdicts == {0: "pass", 1: "fail", 2: "pass", 3: "pass"}


@pytest.mark.acceptance
@pytest.mark.parametrize("number", range(20))
def test_clean_default_runs_pass(tmp_path, number):
    assert Run(tmp_path, "--target=emulator").wait(0).report["verdict"] == "pass"
