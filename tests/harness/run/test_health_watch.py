"""Health, memory and burn in real runs, with several faults to a machine."""

import re
import shlex

import psutil
import pytest
from product import ASCENDBENCH, Run, command, write

from ascendbench.cli.selfcheck import CAUGHT_BY
from ascendbench.emulator.machine import FAULT_AMOUNTS
from ascendbench.results.series import Series


def test_each_sick_card_is_named_for_its_own_fault(tmp_path):
    faults = {"missing": 1, "ecc": 2, "stuck-bit": 3, "alias": 4}
    options = [*(f"--fault={kind}@{device}" for kind, device in faults.items()), "--emulator-devices=5"]
    run = Run(tmp_path, "health", "memory", *options, pytest_args=["-k", "reading or address or moving"]).wait(1)
    failed = {
        (each["devices"][0], each["id"].partition("::")[2]): each
        for each in run.checks()
        if each["outcome"] == "failed"
    }
    assert failed.keys() - {(3, "test_address_in_address"), (4, "test_moving_inversions")} == {
        (1, "presence"),
        (2, "test_reading[ecc]"),
        (3, "test_moving_inversions"),
        (4, "test_address_in_address"),
    }
    assert [id for id, verdict in run.verdicts.items() if verdict == "pass"] == [0]
    bits = re.search(r"offset 0x\w+ is .* \(bits (0x\w+)\)", failed[3, "test_moving_inversions"]["message"])
    assert int(bits[1], 16).bit_count() == 1
    assert run.check("address", [0])["metrics"][0]["value"] == pytest.approx(2, abs=0.01)


SHARED = """
import subprocess, sys, time, torch

def test_speed(device, measure):
    x = torch.ones(256, 256, dtype=torch.float16, device=device)
    measure(lambda: x @ x, operations=1)

def test_with_a_stranger(device):
    code = "from ascendbench.runtime import Runtime; import time; Runtime().device(0); time.sleep(3)"
    if device.id == 0:
        subprocess.run(["env", "-u", "ASCENDBENCH_RUN", sys.executable, "-c", code], check=True)
"""


def test_slow_and_hot_and_a_stranger_in_a_container(tmp_path):
    options = ["--fault=overheat@1=95", "--emulator-dcmi=container"]
    run = Run(tmp_path, write(tmp_path / "test_it.py", SHARED), "health", *options).wait(1)
    assert "Slow, and hot: up to 95 C, with its clock at 900 of 1800 MHz." in run.text
    assert run.report["devices"][0]["conditions"][0].startswith("Shared with another process")
    assert run.verdicts == {0: "pass", 1: "fail"}
    assert run.check("test_reading[ecc]", [0])["outcome"] == "skipped"
    assert run.report["notes"] == [
        "Health: Not read: ecc. A container is denied it: run on the host, or use --privileged."
    ]
    assert {value for _, value in run.report["devices"][1]["telemetry"]["temperature, C"]} == {95}


def test_a_broken_environment_blames_no_card(tmp_path):
    hog = """
    import functools

    @functools.cache
    def hold():
        import torch, torch_npu
        return torch.npu.caching_allocator_alloc(7600 << 20)

    def pytest_runtest_setup():
        hold()
    """
    write(tmp_path / "hog.py", hog)
    variables = {"ASCEND_RT_VISIBLE_DEVICES": "0, 1", "PYTHONPATH": str(tmp_path)}
    run = Run(tmp_path, "memory", "--target=emulator", pytest_args=["-p", "hog", "-k", "random"], **variables).wait(1)
    assert "sees only 0" in run.check("setup::visible_devices")["message"]
    assert "too little to test" in run.check("test_random_data")["message"]
    assert run.verdicts == {0: "pass"}


def test_burn_catches_the_rarely_and_the_always_wrong(tmp_path):
    options = ["--fault=flaky-compute@1", "--fault=flaky-compute@2=1", "--emulator-devices=3", "--seed=7"]
    run = Run(tmp_path, "burn", "--duration=4s", *options).wait(1)
    assert run.verdicts == {0: "pass", 1: "fail", 2: "fail"}
    failure = run.check("burn", [2])
    assert re.match(
        r"With seed 7, in iteration 1, 1 of the product's \d+ elements .*\(bits 0x\w+\)", failure["message"]
    )
    replay = shlex.split(re.search("`(.*?)`", failure["next_step"])[1])
    assert " ".join(replay).count("--seed 7 --duration 4s") == 1
    assert len(run.check("burn", [0])["series"]["speed, TFLOPS"]) >= 2


def test_a_series_stays_small_and_keeps_its_shape():
    series = Series()
    for second in range(100_000):
        series.add(second, 2 * second)
    assert 120 <= len(series.points()) <= 240
    assert all(value == pytest.approx(2 * seconds, rel=1e-4) for seconds, value in series.points())


def test_selfcheck_knows_every_fault():
    assert (set(CAUGHT_BY), len(CAUGHT_BY)) == (set(FAULT_AMOUNTS), 24)
    done = command(*ASCENDBENCH, "selfcheck", "overheat", "--seed=3")
    assert re.search(
        r"overheat +[01] +caught +\d+ +health/cards::test_reading\[temperature]\ncontrol +- +passed", done.stdout
    )
    assert done.returncode == 0


@pytest.mark.acceptance
def test_selfcheck():
    done = command(*ASCENDBENCH, "selfcheck", timeout=1800)
    print(done.stdout)
    assert (done.returncode, "24 of 24" in done.stdout) == (0, True)


@pytest.mark.acceptance
def test_ten_minutes_of_burn_in_flat_memory(tmp_path):
    run, sizes = Run(tmp_path, "burn", "--target=emulator"), []
    while psutil.wait_procs([psutil.Process(run.process.pid)], 30)[1]:
        sizes.append(sum(each.memory_info().rss for each in run.processes()) >> 20)
    print(sizes)
    assert (run.report["verdict"], len(sizes) >= 20) == ("pass", True)
    assert max(sizes[4:19]) - sizes[4] < 32
    assert (run.out / "report.json").stat().st_size < 300_000


@pytest.mark.acceptance
def test_nine_tenths_of_the_memory_at_full(tmp_path):
    options = ["--level=full", "--emulator-devices=1", "--fault=stuck-bit@0=7000", "--emulator-seed=5"]
    run = Run(tmp_path, "memory", *options, pytest_args=["-k", "moving or address"]).wait(1, timeout=1800)
    assert run.check("moving")["outcome"] == "failed"
    assert all(each["value"] >= 90 for each in run.check("address")["metrics"])
