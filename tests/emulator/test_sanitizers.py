import sys

import pytest
from product import ROOT, command


@pytest.mark.acceptance
def test_the_emulators_tests_pass_under_asan_and_ubsan(tmp_path):
    """Python itself leaks, so leaks are left to the tests that count live objects."""
    environment = {
        "CC": "cc -g -fsanitize=address,undefined -fno-sanitize-recover=all",
        "LD_PRELOAD": command("cc", "-print-file-name=libasan.so").stdout.strip() + " libstdc++.so.6",
        "ASAN_OPTIONS": "detect_leaks=0",
        "XDG_CACHE_HOME": str(tmp_path),
    }
    words = [
        sys.executable,
        "-m",
        "pytest",
        "-m",
        "not acceptance",
        "--ignore=tests/emulator/test_build.py",  # these two add whole runs and builds, and no calls of the C
        "--ignore=tests/emulator/test_selfcheck.py",
        "tests/emulator",
        "tests/runtime",
        "tests/inference",
    ]
    done = command(*words, cwd=ROOT, timeout=3000, **environment)
    assert done.returncode == 0, done.stdout[-5000:]
    libraries = list(tmp_path.glob("ascendbench/emulator-8*/lib64/libascendcl.so"))
    assert libraries
    assert all(b"__asan_report" in library.read_bytes() for library in libraries)
