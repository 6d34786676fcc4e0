"""What ordinary torch_npu programs use, beyond plain tensors and arithmetic."""

from product import CHECKS, Run


def test_in_one_process(tmp_path):
    run = Run(tmp_path, CHECKS / "test_ordinary_programs.py", "--target=emulator", "--emulator-devices=1").wait(0)
    assert {check["outcome"] for check in run.checks()} == {"passed"}
