"""The README's ways of installing, each in an environment of its own and used far from the checkout."""

import importlib.metadata
import os
import re
import shutil
import sys

import pytest
from product import ROOT, Run, command, write

USERS_FILE = """
import torch

from ascendbench.testing import assert_close, random_tensor


def test_softmax(device, measure):
    data = random_tensor(256, 1024)
    on_device = data.to(device)
    measure(lambda: torch.softmax(on_device, -1), items=256)
    assert_close(torch.softmax(on_device, -1), data.double().softmax(-1))
"""


FIRST_OF_EACH_FILE = """
def pytest_collection_modifyitems(items):
    items[:] = list({item.path: item for item in reversed(items)}.values())
"""


def link_or_copy(source, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    try:
        os.link(source, target)
    except OSError:
        shutil.copy(source, target)


class Environment:
    """It starts with the distributions named, linked from the running one to save a gigabyte of unpacking."""

    def __init__(self, folder, *distributions):
        self._bin = folder / "venv/bin"
        self._home = folder / "elsewhere"
        self._home.mkdir()
        assert command(sys.executable, "-m", "venv", folder / "venv").returncode == 0
        (site,) = folder.glob("venv/lib/*/site-packages")
        for name in distributions:
            for file in importlib.metadata.files(name):
                if ".." not in file.parts and file.locate().exists():
                    link_or_copy(file.locate(), site / file)

    def shell(self, script, cwd=None):
        done = command("bash", "-ec", script, cwd=cwd or self._home, PATH=f"{self._bin}:{os.environ['PATH']}")
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def run(self, *words, **options):
        checks = write(self._home / "test_mine.py", USERS_FILE)
        run = Run(self._home, *words, checks.name, launcher=[self._bin / "ascendbench", "run"], **options).wait(0)
        assert run.check("mine::test_softmax", [0])["metrics"][0]["unit"] == "items/s"
        return run


@pytest.fixture
def clone(tmp_path):
    """The files as they are now, committed or not, in a repository of their own."""
    files = command("git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=ROOT).stdout
    for name in filter(None, files.split("\0")):
        if (ROOT / name).exists():
            (tmp_path / "clone" / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tmp_path / "clone" / name)
    script = "git init -q && git add -A && git -c user.name=test -c user.email=test@localhost commit -qm all"
    assert command("bash", "-ec", script, cwd=tmp_path / "clone").returncode == 0
    return tmp_path / "clone"


@pytest.mark.acceptance
def test_a_runner_with_numpy_1_26_keeps_its_versions(tmp_path, clone):
    runner = Environment(tmp_path, "torch", "torch_npu")
    runner.shell("pip install -q --no-compile numpy==1.26.4 torch torch_npu")  # with what they depend on
    before = set(runner.shell("pip list --format=freeze").split())
    (script,) = (
        block for block in re.findall(r"(?s)```sh\n(.*?)```", (ROOT / "README.md").read_text()) if "hold.txt" in block
    )
    runner.shell(script.rpartition("ascendbench run")[0], cwd=clone)
    assert before <= set(runner.shell("pip list --format=freeze").split())
    run = runner.run("dtypes", "compute", "--emulator-devices=1", pytest_args=["-k", "mine or (float16 and not llm)"])
    assert (run.report["target"], run.report["stack"]["numpy"]) == ("emulator", "1.26.4")


@pytest.mark.acceptance
@pytest.mark.parametrize(("source", "extra", "target"), [("wheel", "[npu]", "emulator"), ("git", "", "cpu")])
def test_installed_outside_the_checkout(tmp_path, clone, source, extra, target):
    environment = Environment(tmp_path, "torch")
    url = f"git+file://localhost{clone}"
    if source == "wheel":
        assert command(sys.executable, "-m", "build", "--outdir", tmp_path / "dist", clone).returncode == 0
        url = next(tmp_path.glob("dist/*.whl")).as_uri()
    if extra:
        environment.shell(f"pip install -q torch_npu=={importlib.metadata.version('torch_npu')}")
    environment.shell(f"pip install -q 'ascendbench{extra} @ {url}'")
    shutil.rmtree(clone)
    suites = sorted(path.parent.name for path in ROOT.glob("suites/*/__init__.py"))
    write(tmp_path / "elsewhere/conftest.py", FIRST_OF_EACH_FILE)
    run = environment.run(*suites, "--duration=2s", "--devices=0")
    listed = "from importlib.metadata import entry_points as e; print(*(x.load() and x.name for x in e(group=%r)))"
    assert sorted(environment.shell(f'python -c "{listed % "ascendbench.suites"}"').split()) == suites
    assert run.report["target"] == target
    assert {check["suite"] for check in run.checks()} == {*suites, "mine"}
