"""Every check can fail, and the right card is named."""

from product import CHECKS, Run


def test_every_check_notices_a_wrong_result(tmp_path):
    """One device of two, for speed, and then the pairs."""
    selection = "(device:0 or between) and not 256MiB"
    extra = ["-p", "sabotage", "-k", selection]
    run = Run(tmp_path, "--emulator-clock=modelled", pytest_args=extra, PYTHONPATH=str(CHECKS)).wait(1)
    assert len(run.checks()) > 50
    survivors = [check["id"] for check in run.checks() if check["outcome"] != "failed"]
    assert survivors == [f"dtypes/round_trip::test_round_trip[float8_{kind}]" for kind in ("e4m3fn", "e5m2")]


def test_corrupt_copy_names_its_device(tmp_path):
    run = Run(tmp_path, "transfer", "--fault=corrupt-copy@1", pytest_args=["-k", "intact or 4KiB"]).wait(1)
    assert run.verdicts == {0: "pass", 1: "fail"}
    assert "1 of 4194304 bytes differ" in run.check("test_every_copy_arrives_intact", [1])["message"]
