"""Fixtures that reach CANN's runtime without torch."""

from collections.abc import Iterator
from typing import Any

import pytest

from ascendbench.runtime import Context, Runtime, has_pyacl


@pytest.fixture(params=["ctypes", "pyacl"])
def binding(request: pytest.FixtureRequest) -> Any:
    """Names each way of calling CANN in turn: through ctypes, and through the install's pyACL."""
    if request.param == "pyacl" and not has_pyacl():
        pytest.skip("this CANN install has no pyACL")
    return request.param


@pytest.fixture
def runtime(binding: Any) -> Iterator[Runtime]:
    """Starts ACL through the binding, and closes all that the check made with it."""
    with Runtime(binding) as runtime:
        yield runtime


@pytest.fixture
def context(runtime: Runtime, device: Any) -> Context:
    """Makes a new context on the device. It closes with the runtime."""
    return runtime.context(device.process_index)
