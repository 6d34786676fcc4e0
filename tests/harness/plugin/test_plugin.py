"""The plugin under plain pytest, asleep and awake."""

import shutil
import sys

import pytest
from product import ROOT, Run, command, write

PYTEST = [sys.executable, "-m", "pytest"]


def test_in_an_unrelated_project_it_does_nothing(tmp_path):
    tests = """
    import os, sys, pytest

    def test_nothing_is_loaded(request):
        assert request.config.pluginmanager.has_plugin("ascendbench.harness.plugin")
        assert not {"torch", "torch_npu", "numpy", "msgspec", "rich"} & set(sys.modules)
        assert not [name for name in os.environ if name.startswith(("ASCEND", "TORCH"))]

    @pytest.mark.parametrize("name", ["device", "devices", "device_pair", "measure"])
    def test_no_fixture(request, name):
        with pytest.raises(pytest.FixtureLookupError):
            request.getfixturevalue(name)
    """
    write(tmp_path / "project/test_theirs.py", tests)
    places = {"HOME": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path), "PYTHONDONTWRITEBYTECODE": "1"}
    done = command(*PYTEST, "-p", "no:cacheprovider", cwd=tmp_path / "project", **places)
    assert "5 passed" in done.stdout, done.stdout
    assert {path.name for path in tmp_path.rglob("*")} <= {"project", "test_theirs.py", ".benchmarks"}


def test_the_ini_key_wakes_it_and_a_projects_own_fixture_wins(tmp_path):
    write(tmp_path / "pytest.ini", "[pytest]\nascendbench = true")
    tests = """
    import pytest

    @pytest.fixture
    def device():
        return "theirs"

    def test_it(device, devices):
        assert (device, devices) == ("theirs", ["cpu"])
    """
    write(tmp_path / "test_it.py", tests)
    done = command(*PYTEST, "-v", cwd=tmp_path, CC="no-such-cc")
    assert done.returncode == 0, done.stdout
    assert ("Target cpu" in done.stdout, "PASSED" in done.stdout) == (True, True)
    assert len(list(tmp_path.glob("reports/*-cpu/report.json"))) == 1


def test_bare_pytest_in_the_checkout_runs_the_suites(tmp_path):
    for name in ("pyproject.toml", "conftest.py"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / "suites").symlink_to(ROOT / "suites")
    run = Run(tmp_path, "-k", "test_round_trip and int8", "--ascend-target=cpu", launcher=PYTEST).wait(0)
    assert [check["id"] for check in run.checks()] == [
        f"dtypes/round_trip::test_round_trip[{n}]" for n in ("int8", "uint8")
    ]


@pytest.mark.parametrize(
    ("tests", "options", "extra", "reason", "outcomes"),
    [
        ("", [], [], "no check ran", []),
        ("def test_it(device): __import__('pytest').skip('no')", [], [], "no check ran", ["skipped"]),
        ("def test_it(device, measure): measure(list)", ["--require-judged"], [], "could not be judged", ["passed"]),
        ("def test_a(device): 1 / 0\ndef test_b(device): pass", [], ["-x"], "incomplete", ["error", "not_run"]),
    ],
)
def test_no_false_green(tmp_path, tests, options, extra, reason, outcomes):
    run = Run(tmp_path, write(tmp_path / "test_it.py", tests), "--target=cpu", *options, pytest_args=extra).wait(1)
    assert reason in " ".join(run.report["reasons"])
    assert run.outcomes([0]) == outcomes


def test_collect_only_lists_the_checks_and_writes_nothing(tmp_path):
    run = Run(tmp_path, "transfer", "--level=standard", "--emulator-devices=3", pytest_args=["--collect-only"]).wait(0)
    assert run.text.count("test_between_devices[256MiB] on devices") == 6
    assert "transfer/host_link::test_host_to_device[1GiB] on device 2" in run.text
    assert not run.out.exists()
    assert not run.locks.exists()
