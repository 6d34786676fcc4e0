"""A test that pytest passes over proves nothing, and nobody would notice."""

import fnmatch

from product import CHECKS, ROOT


def test_pytest_enters_every_folder_of_tests(pytestconfig):
    folders = {file.parent for file in (ROOT / "tests").rglob("test_*.py")} - {CHECKS}
    patterns = pytestconfig.getini("norecursedirs")
    assert [folder for folder in folders for each in patterns if fnmatch.fnmatch(str(folder), f"*/{each}")] == []
