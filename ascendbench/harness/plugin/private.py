"""Every private name of pytest and pytest-benchmark that the plugin uses."""

from collections.abc import Sequence
from typing import Any

import pytest

from ascendbench.backends.private import private_name


def fixture_definitions(metafunc: pytest.Metafunc, name: str) -> Sequence[Any]:
    """Gives the fixtures of that name which a test can see, with the nearest one last."""
    definitions: Sequence[Any] = private_name(metafunc, "_arg2fixturedefs", "pytest", "give checks their devices")[name]
    return definitions


def parameter_ids(item: pytest.Item) -> list[str]:
    """Gives the parts of a test's id in brackets: one for each call of `parametrize`."""
    callspec = getattr(item, "callspec", None)
    return list(private_name(callspec, "_idlist", "pytest", "name checks")) if callspec else []


def benchmark_session(config: pytest.Config) -> Any:
    """Gives the object that holds pytest-benchmark's results."""
    return private_name(config, "_benchmarksession", "pytest-benchmark", "fill its table and its files")


def replace_fixture_value(definition: Any, request: pytest.FixtureRequest, value: object) -> None:
    """Makes a fixture that has just been set up give another value."""
    key = private_name(definition, "cache_key", "pytest", "give all ranks one value of a fixture")(request)
    definition.cached_result = (value, key, None)


def tear_down_to(item: pytest.Item) -> None:
    """Tears down the fixtures that were kept for another test, and that this one does not share."""
    private_name(item.session, "_setupstate", "pytest", "run checks on ranks").teardown_exact(item)
