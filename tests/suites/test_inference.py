import models
from product import ASCENDBENCH, Run, command, write


def test_a_wrong_model_fails_every_offline_check_on_its_device_only(tmp_path):
    """On CANN 8.1, where torch_npu does not have to start."""
    run = Run(tmp_path, "inference", "--fault=wrong-model@1", "--emulator-cann=8.1.RC1").wait(1)
    assert run.verdicts == {0: "pass", 1: "fail"}
    assert [set(run.outcomes(ids)) - {"skipped"} for ids in ([0], [1], [0, 1])] == [{"passed"}, {"failed"}, {"failed"}]
    assert "on device 1, the output is off by 0.25" in run.check("test_all_devices_together[acl]")["message"]


def test_users_models(tmp_path):
    onnx = models.embedding(tmp_path)
    machine = ["--emulator-cann=8.1.RC1", "--fault=wrong-model@1"]
    assert command(*ASCENDBENCH, "convert", onnx, "-o", tmp_path / "m.om", *machine).returncode == 0
    config = f"""
    model = ["{onnx.name}", "m.om",
        {{ file = "m.om", name = "checked", onnx = "{onnx.name}", input-shape = "ids:3,5" }}]
    """
    extra = ["-k", "your_model and not pyacl"]
    run = Run(tmp_path, "inference", "--config", write(tmp_path / "c.toml", config), *machine, pytest_args=extra).wait(
        1
    )
    assert (run.outcomes([0]), run.outcomes([1])) == (["passed"] * 3, ["failed", "passed", "failed"])
    assert "WARNING on devices 0, 1: The accuracy of m.om is not checked" in run.text
    assert [metric["unit"] for metric in run.check("[checked-acl]", [0])["metrics"]] == ["ms", "us", "items/s"]
    run = Run(tmp_path, "inference", "--model=m.om", machine[0], pytest_args=[*extra, "--collect-only"]).wait(0)
    assert "test_your_model[m.om-acl] on device 1" in run.text
