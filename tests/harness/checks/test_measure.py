import json

import pytest
from product import CHECKS, Run

from ascendbench.harness.checks.timing import is_steady


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("measure")
    machine = ["--emulator-devices=1", "--emulator-clock=h2d=1,launch=10,task=2"]
    extra = ["--benchmark-json", folder / "theirs.json"]
    return Run(folder, CHECKS / "test_measuring.py", CHECKS / "test_canaries.py", *machine, pytest_args=extra).wait(0)


def figures(run, name):
    return {
        metric["name"]: (pytest.approx(metric["value"], rel=0.02), metric["unit"])
        for metric in run.check(name)["metrics"]
    }


def test_each_kind_of_rate(run):
    expected = {
        "bandwidth": (1, "GB/s"),
        "throughput": (1, "TFLOPS"),
        "rate": (4000, "images/s"),
        "latency": (1000, "us"),
    }
    assert figures(run, "test_rates") == expected
    for metric in run.check("test_rates")["metrics"]:
        assert "modelled clock, gated; 10 samples" in metric["method"]
        assert (metric["clock"], metric["variant"]) == ("device", None)
        assert metric["better"] == ("lower" if metric["unit"] == "us" else "higher")
        assert metric["samples"] == pytest.approx([metric["value"]] * 10, rel=1e-4)


def test_the_gate_keeps_the_launch_out(run):
    assert figures(run, "test_gate_hides") == {"gated": (2, "us"), "ungated": (10, "us")}


def test_work_that_waits_is_timed_without_the_gate(run):
    checks = [*run.checks("test_waiting"), run.check("test_waits_only_sometimes")]
    assert len(checks) == 8
    for check in checks:
        (metric,) = check["metrics"]
        assert "ungated (the work waits for the device)" in metric["method"], check["id"]
        assert metric["value"] == pytest.approx(1, rel=0.03), check["id"]  # the wait itself costs up to 22 us


def test_slow_work_is_not_tried_behind_the_gate(run):
    assert "ungated (the work keeps the host busy)" in run.check("test_slow_work")["metrics"][0]["method"]


def test_work_that_overflows_the_held_queue(run):
    assert figures(run, "test_more_than_the_queue_holds") == {"rate": (1e5, "items/s")}


def test_work_left_on_another_stream_is_counted(run):
    assert figures(run, "test_forgotten_stream") == {"bandwidth": (1, "GB/s")}


def test_plain_benchmark_is_recorded(run):
    (metric,) = run.check("test_plain_benchmark")["metrics"]
    assert metric["unit"] == "us"
    assert metric["clock"] == "host"
    assert "after synchronising" in metric["method"]


def test_pytest_benchmarks_table_and_json_keep_working(run):
    theirs = json.loads((run.out.parent / "theirs.json").read_text())
    ours = json.loads((run.out / "benchmarks.json").read_text())
    assert next(iter(theirs)) == next(iter(ours)) == "notice"
    medians = [{each["fullname"]: each["stats"]["median"] for each in file["benchmarks"]} for file in (theirs, ours)]
    assert medians[0] == medians[1]
    assert len(medians[0]) == sum(len(check["metrics"]) for check in run.checks())
    assert "Name (time in" in run.text


def test_steadiness():
    assert is_steady([1.0, 1.001] * 5)
    assert not is_steady([1.0] * 9)
    assert not is_steady([1.0, 1.1] * 5)
    assert is_steady([1.0, 1.1] * 200)


@pytest.mark.acceptance
def test_a_card_whose_clock_runs_slow_is_named_and_the_other_is_not(tmp_path):
    run = Run(tmp_path, "transfer", "--fault=bad-clock@1", pytest_args=["-k", "host_to_device and 4MiB"]).wait(1)
    assert run.verdicts == {0: "pass", 1: "fail"}
    failures = [(check["symptom"], check["cause"], check["devices"]) for check in run.checks() if check["cause"]]
    # Its figures are also above what the chip can do.
    assert failures == [("too_fast", "card", [1]), ("too_fast", "card", [1]), ("bad_clock", "card", [1])]
    assert len({check["next_step"] for check in run.checks() if check["cause"]}) == 1
