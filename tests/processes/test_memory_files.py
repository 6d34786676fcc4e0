"""conda's builds of Python lack the calls that are newer than glibc 2.17, and servers often use those builds."""

import os
import re

import pytest
from product import ROOT

from ascendbench.processes.memory_files import new_memory_file


def test_a_file_is_made_without_the_function_of_os(monkeypatch):
    monkeypatch.delattr(os, "memfd_create", raising=False)
    with open(new_memory_file("ours"), "r+b", buffering=0) as file:
        file.write(b"kept")
        assert os.pread(file.fileno(), 8, 0) == b"kept"
        assert os.readlink(f"/proc/self/fd/{file.fileno()}") == "/memfd:ours (deleted)"
        assert not os.get_inheritable(file.fileno())
    with pytest.raises(OSError, match="Invalid argument"):
        new_memory_file("long" * 100)


def test_no_source_calls_what_conda_lacks():
    lacking = re.compile(r"\b(os\.(memfd_create|pidfd_open|copy_file_range|getrandom)|signal\.pidfd_send_signal)\(")
    sources = [*ROOT.glob("ascendbench/**/*.py"), *ROOT.glob("suites/**/*.py")]
    assert len(sources) > 100
    assert [source for source in sources if lacking.search(source.read_text())] == []
