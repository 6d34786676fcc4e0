"""The mesh suite on layouts with several stages."""

import pytest
from product import Run, write

pytestmark = pytest.mark.acceptance

ONLY_SENDS = """
from ascendbench.suites.mesh.layouts import parallel_state
from ascendbench.suites.mesh import test_layouts


def test_sends(rank):
    with parallel_state(rank, {"pp": 3}) as state:
        test_layouts.verify_pipelines(rank, state)
"""


@pytest.mark.parametrize("target", [["--emulator-devices=4"], ["--target=cpu", "--level=standard"]])
def test_sends_go_along_each_pipeline(tmp_path, target):
    write(tmp_path / "job.toml", "[[layout]]\npp = 2\ntp = 2\n[[layout]]\npp = 4\nfsdp = 'auto'")
    run = Run(tmp_path, "mesh", "--config=job.toml", *target, pytest_args=["-k", "yours"]).wait(0)
    assert [check["outcome"] for check in run.checks("yours")] == ["passed"] * 2
    for check in run.checks("yours"):
        assert {metric["variant"] for metric in check["metrics"]} >= {"pp forward", "pp backward", "pp"}


def test_wrong_data_in_a_middle_stage_is_found(tmp_path):
    write(tmp_path / "test_mine.py", ONLY_SENDS)
    run = Run(tmp_path, "test_mine.py", "--emulator-devices=3", "--fault=corrupt-collective@1").wait(1)
    assert "bytes differ" in run.check("test_sends")["message"]


def test_a_soc_without_sends_cannot_have_a_pipeline(tmp_path):
    write(tmp_path / "job.toml", "[[layout]]\npp = 2")
    words = ["mesh", "--config=job.toml", "--emulator-soc=Ascend310P3"]
    run = Run(tmp_path, *words, pytest_args=["-k", "yours or pipeline"]).wait(1)
    assert run.check("built_in")["outcome"] == "skipped"
    assert "a pipeline needs sends" in run.check("yours")["message"]
