"""On a real server each process takes about 20 s to start, so the default run must start few."""

import contextlib
import subprocess

import pytest
from product import CHECKS, Run


def one_after_another(spans):
    """The length of the longest series of starts in which each begins after the one before has ended."""
    count, free_from = 0, 0.0
    for began, ended in sorted(spans, key=lambda span: span[1]):
        if began >= free_from:
            count, free_from = count + 1, ended
    return count


@pytest.mark.acceptance
def test_the_default_run_starts_few_processes(tmp_path):
    file, options = tmp_path / "starts", ["--emulator-devices=4", "--emulator-start=spawn"]

    run = Run(tmp_path, *options, PYTHONPATH=str(CHECKS / "counting"), STARTS_FILE=str(file))
    while run.process.poll() is None and "again, in new processes" not in run.text:  # those starts do not count
        spans = [tuple(map(float, line.split())) for line in file.read_text().splitlines()] if file.exists() else []
        with contextlib.suppress(subprocess.TimeoutExpired):
            run.process.wait(0.2)
    run.wait(0, timeout=1800)

    assert 2 * 4 < len(spans) <= 2 * 4 + 14
    assert one_after_another(spans) <= 6
    assert {tuple(check["devices"]) for check in run.checks("sharing/")} == {(0,)}
    assert len(run.check("test_pairs")["metrics"]) == 6


@pytest.mark.acceptance
def test_what_grows_with_the_number_of_devices_passes_on_sixteen(tmp_path):
    run = Run(tmp_path, "--emulator-devices=16", pytest_args=["-k", "between or test_pairs or together"])
    run.wait(0, timeout=3600)

    assert [check["devices"] for check in run.checks("test_between_devices")] == [[n, (n + 1) % 16] for n in range(16)]
