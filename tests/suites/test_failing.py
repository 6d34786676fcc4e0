"""Every check can fail, and the right card is named."""

import sys

from product import CHECKS, Run


def test_every_check_notices_a_wrong_result(tmp_path):
    """One device of two, for speed, and then the pairs."""
    selection = "(device:0 or between) and not 256MiB"
    extra = ["-p", "sabotage", "-k", selection]
    run = Run(
        tmp_path,
        "transfer",
        "compute",
        "dtypes",
        "--emulator-clock=modelled",
        pytest_args=extra,
        PYTHONPATH=str(CHECKS),
    ).wait(1)
    assert len(run.checks()) > 50
    survivors = [check["id"] for check in run.checks() if check["outcome"] != "failed" and "float8" not in check["id"]]
    assert survivors == ["dtypes/matrix::test_overflow_mode"]  # it handles no data


def test_corrupt_copy_names_its_device(tmp_path):
    run = Run(tmp_path, "transfer", "--fault=corrupt-copy@1", pytest_args=["-k", "intact or 4KiB"]).wait(1)
    assert run.verdicts == {0: "pass", 1: "fail"}
    assert "1 of 4194304 bytes differ" in run.check("test_every_copy_arrives_intact", [1])["message"]


def test_every_runtime_check_notices_a_broken_cann(tmp_path):
    """Freed memory is left to the leak fault. On CANN 8.1 a worker starts without torch_npu, which is quicker."""

    def failures(mutant, cann, selection):
        broken = {"CC": f"{sys.executable} {CHECKS / 'mutating_cc.py'} {mutant}", "XDG_CACHE_HOME": str(tmp_path)}
        extra = ["-k", f"not pyacl and ({selection})"]
        run = Run(tmp_path, "runtime", f"--emulator-cann={cann}", out=mutant, pytest_args=extra, **broken).wait(1)
        return {check["id"].partition("::test_")[2]: check["outcome"] for check in run.checks()}

    outcomes = failures("data", "8.1.RC1", "(device:0 or between) and not (freed or recovers or sharing)")
    assert (len(outcomes), set(outcomes.values())) == (16, {"failed"}), outcomes
    outcomes = failures(
        "control", "9.0.0", "device:0 and not between and (each_thread or sharing or order or lap or time_out)"
    )
    assert (len(outcomes), set(outcomes.values())) == (8, {"failed"}), outcomes


def test_a_leak_fails_the_runtime_suite_on_its_device_only(tmp_path):
    run = Run(tmp_path, "runtime", "--fault=leak@1").wait(1)
    assert (run.verdicts, set(run.outcomes([0]))) == ({0: "pass", 1: "fail"}, {"passed"})
    assert "256 MiB are still gone" in run.check("test_freed_memory_comes_back[ctypes]", [1])["message"]
    assert run.check("test_recovers_from_running_out[ctypes]", [1])["outcome"] == "failed"
