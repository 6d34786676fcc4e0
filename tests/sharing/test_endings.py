"""A program that shares device memory ends with its own status, and leaves no file and no process."""

import json
import sys
import tempfile
from pathlib import Path

import pytest
from product import ASCENDBENCH, command

STATUSES = {"return": 0, "exit": 0, "alive": 0, "raise": 1, "killed": -9}
QUICK = ["return:return,alive"]
OTHERS = [
    "return:",
    "return:killed",
    "raise:killed,alive",
    "exit:return,raise,exit",
    "killed:alive,return",
    "return:graph",
]


@pytest.mark.parametrize("cases", [QUICK, pytest.param(OTHERS, marks=pytest.mark.acceptance)], ids=["quick", "others"])
@pytest.mark.slow
def test_each_way_to_end(cases):
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:  # a graph needs a short path for its sockets
        program = [sys.executable, Path(__file__).with_name("endings.py"), folder, *cases]
        done = command(*ASCENDBENCH, "emulate", "--", *program)
    assert done.returncode == 0, done.stderr
    expected = {}
    for case in cases:
        words = case.replace(":", ",").split(",")
        expected[case] = {"statuses": [STATUSES[word] for word in words if word in STATUSES], "left": []}
    assert json.loads(done.stdout.splitlines()[-1]) == expected, done.stderr
