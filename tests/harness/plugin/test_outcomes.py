"""A user's file, from the fixtures to the report."""

import shutil
from xml.etree import ElementTree

import pytest
from product import CHECKS, FILES, Run, write


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("我的 tests")
    shutil.copy(CHECKS / "test_assorted.py", folder)
    write(folder / "conftest.py", "import torch, torch_npu")
    write(folder / "test_broken.py", "def oops(:")
    return Run(folder, ".", "--target=emulator", pytest_args=["-s", "--junitxml=theirs.xml"]).wait(1)


@pytest.mark.parametrize(
    ("name", "outcomes", "message"),
    [
        ("assorted::test_passes", ["passed"] * 2, ""),
        ("assorted::test_wrong_on_one", ["passed", "failed"], "错误 <script>"),
        ("assorted::test_has_a_bug", ["error"] * 2, "KeyError: 'key'"),
        ("assorted::test_skips", ["skipped"] * 2, "no widget"),
        ("assorted::test_expected_failure", ["skipped"] * 2, "expected to fail: known"),
        ("assorted::test_teardown", ["error"] * 2, "OSError: untidy"),
        ("assorted::test_falls_back[1]", ["error"] * 2, "aten::frexp"),
        ("assorted::test_falls_back[2]", ["error"] * 2, "aten::frexp"),
        ("assorted::test_pair", ["passed"] * 2, ""),
        ("assorted::test_all", ["passed"], ""),
        ("assorted::test_no_device", ["passed"], ""),
        ("assorted::test_own_parameter[their own]", ["passed"], ""),
        ("assorted::TestGroup::test_method[a-b]", ["passed"] * 2, ""),
        ("broken::collection", ["error"], "SyntaxError"),
    ],
)
def test_outcome(run, name, outcomes, message):
    checks = sorted((check for check in run.checks() if check["id"] == name), key=lambda check: check["devices"])
    assert [check["outcome"] for check in checks] == outcomes
    assert message in checks[-1]["message"]
    assert all(check["next_step"] for check in checks if check["outcome"] not in ("passed", "skipped"))


def test_devices_of_each_kind_of_check(run):
    assert [check["devices"] for check in run.checks("test_pair")] == [[0, 1], [1, 0]]
    assert (run.check("test_all")["devices"], run.check("test_no_device")["devices"]) == ([0, 1], [])


def test_only_evidence_blames_a_device(run):
    assert run.verdicts == {0: "pass", 1: "fail"}
    assert "every device" in run.check("test_wrong_everywhere", [0])["next_step"]


def test_a_failed_check_has_no_figures_and_its_docstring_as_the_next_step(run):
    assert [len(check["metrics"]) for check in run.checks("test_wrong_on_one")] == [1, 0]
    assert run.check("test_wrong_on_one", [1])["next_step"].startswith("Suspect the <b>widget</b>. Repeat it with")


def test_summary(run):
    assert run.text.startswith("EMULATED RUN")
    for expected in ("FAIL: device 1 at fault", "[red]\\x1b[2J", "from the worker", f"Report: {run.out}/report.html"):
        assert expected in run.text
    assert "\x1b" not in run.text


def test_files(run):
    assert {path.name for path in run.out.iterdir()} == FILES
    for file in (run.out / "junit.xml", run.out.parent / "theirs.xml"):
        assert len(ElementTree.parse(file).findall(".//testcase")) == len(run.checks())


def test_fallback_is_caught_where_torch_npu_only_warns(tmp_path):
    """As every torch_npu before 2.13 does. It reads the variable at the first fall-back."""
    write(tmp_path / "conftest.py", "import os; os.environ['TORCH_NPU_FALLBACK_CPU_DISABLE'] = '0'")
    shutil.copy(CHECKS / "test_assorted.py", tmp_path)
    silenced = {"TORCH_NPU_WARNING_DISABLE": "1"}
    run = Run(tmp_path, ".", "--emulator-devices=1", pytest_args=["-k", "falls_back or pair"], **silenced).wait(1)
    assert ["aten::frexp" in check["message"] for check in run.checks("falls_back")] == [True, True]
    assert run.check("test_pair")["message"] == "it needs two devices"
    assert run.verdicts == {0: "pass"}
