"""The inference suite, on CANN 8.1, where torch_npu does not have to start."""

import models
import pytest
from product import ASCENDBENCH, Run, command, write

OLD_CANN = "--emulator-cann=8.1.RC1"
WRONG_MODEL = "--fault=wrong-model@1"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """One model of each built-in check, and three of a user's, while device 1 computes wrongly."""
    folder = tmp_path_factory.mktemp("inference")
    onnx = models.embedding(folder)
    assert command(*ASCENDBENCH, "convert", onnx, "-o", folder / "m.om", OLD_CANN).returncode == 0
    config = f"""
    model = ["{onnx.name}", "m.om",
        {{ file = "m.om", name = "checked", onnx = "{onnx.name}", input-shape = "ids:3,5" }}]
    """
    words = ["inference", "--config", write(folder / "c.toml", config), OLD_CANN, WRONG_MODEL]
    return Run(folder, *words, pytest_args=["-k", "not (pyacl or encoder or float32)"]).wait(1)


def test_a_wrong_model_fails_each_built_in_check_on_its_device_only(run):
    def outcomes(ids):
        return {check["outcome"] for check in run.checks(devices=ids) if "your_model" not in check["id"]} - {"skipped"}

    assert run.verdicts == {0: "pass", 1: "fail"}
    assert [outcomes(ids) for ids in ([0], [1], [0, 1])] == [{"passed"}, {"failed"}, {"failed"}]
    assert "on device 1, the output is off by 0.25" in run.check("test_all_devices_together[acl]")["message"]


def test_users_models(run):
    outcomes = [[check["outcome"] for check in run.checks("your_model", [id])] for id in (0, 1)]
    assert outcomes == [["passed"] * 3, ["failed", "passed", "failed"]]
    assert "WARNING on devices 0, 1: The accuracy of m.om is not checked" in run.text
    assert [metric["unit"] for metric in run.check("[checked-acl]", [0])["metrics"]] == ["ms", "us", "items/s"]


@pytest.mark.acceptance
def test_every_network_engine_and_precision_and_a_model_from_the_command_line(tmp_path):
    run = Run(tmp_path, "inference", "--model", models.identity(tmp_path, [0, 3]), OLD_CANN, WRONG_MODEL).wait(1)
    assert [set(run.outcomes(ids)) - {"skipped"} for ids in ([0], [1], [0, 1])] == [{"passed"}, {"failed"}, {"failed"}]
    assert run.check("test_your_model[identity.onnx-pyacl]", [1])["outcome"] == "failed"
