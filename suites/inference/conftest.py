"""Converts the built-in models side by side, before the first check that needs one."""

import pytest

from .engines import BINDINGS, convert_side_by_side


def _model_of(check: pytest.Item) -> tuple[str, str] | None:
    """Gives the network and dtype that a check runs as an offline model on one device, or None if it runs none."""
    params = check.callspec.params if hasattr(check, "callspec") else {}
    network = params.get("network", getattr(getattr(check, "module", None), "NETWORK", None))
    if "device" in params and network and params.get("engine", "acl") in BINDINGS:
        return network, params.get("dtype", "float16")
    return None


@pytest.fixture(autouse=True)
def _convert_chosen_models(request: pytest.FixtureRequest) -> None:
    if _model_of(request.node):
        checks = [item for item in request.session.items if item.path.parent == request.path.parent]
        device, models = request.getfixturevalue("device"), sorted(set(filter(None, map(_model_of, checks))))
        convert_side_by_side([(network, dtype) for network, dtype in models if device.supports(f"matmul:{dtype}")])
