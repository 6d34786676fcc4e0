"""Most Ascend servers are aarch64, and have no compilers for what a dependency would need without a wheel."""

import importlib.metadata
import sys

import pytest
from packaging.requirements import Requirement
from product import ROOT, command

try:
    import tomllib
except ModuleNotFoundError:
    import tomli as tomllib

# The oldest C library in the vendor's images is openEuler 22.03's, 2.34.
PLATFORMS = ["manylinux2014_aarch64", *(f"manylinux_2_{minor}_aarch64" for minor in range(17, 35))]


@pytest.mark.acceptance
@pytest.mark.parametrize(("python", "numpy"), [("3.10", "numpy==1.24.0"), ("3.11", "numpy==1.24.0"), ("3.12", "numpy")])
def test_every_dependency_has_a_wheel_for_aarch64(tmp_path, python, numpy):
    """torch is left out, since a runner has it. What torch depends on is not."""
    ours = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    wanted = [numpy]
    for requirement in map(Requirement, [*ours, *importlib.metadata.requires("torch")]):
        applies = not requirement.marker or requirement.marker.evaluate({"python_version": python, "extra": ""})
        if applies and requirement.name != "torch":
            wanted.append(f"{requirement.name}{requirement.specifier}")
    machine = [f"--python-version={python}", *(f"--platform={each}" for each in PLATFORMS)]
    words = ["install", "--dry-run", "--ignore-installed", "--only-binary=:all:", f"--target={tmp_path}", *machine]
    done = command(sys.executable, "-m", "pip", *words, *wanted, timeout=1800)
    assert done.returncode == 0, done.stderr
    assert "aarch64.whl" in done.stdout
