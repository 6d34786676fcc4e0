from collections.abc import Iterator
from typing import Any

import pytest

from ascendbench.runtime import Context, Runtime, has_pyacl


@pytest.fixture(params=["ctypes", "pyacl"])
def binding(request: pytest.FixtureRequest) -> Any:
    if request.param == "pyacl" and not has_pyacl():
        pytest.skip("this CANN install has no pyACL")
    return request.param


@pytest.fixture
def runtime(binding: Any) -> Iterator[Runtime]:
    with Runtime(binding) as runtime:
        yield runtime


@pytest.fixture
def context(runtime: Runtime, device: Any) -> Context:
    """A new context on the device. It closes with the runtime, and takes all that the check made with it."""
    return runtime.context(device.process_index)
