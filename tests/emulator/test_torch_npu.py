from product import CHECKS, Run


def test_the_unmodified_wheel(tmp_path):
    run = Run(tmp_path, CHECKS / "test_torch_npu.py", "--target=emulator").wait(0)
    assert {check["outcome"] for check in run.checks()} == {"passed"}
    assert len(run.checks()) == 42
