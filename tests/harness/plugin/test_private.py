"""Each of these fails with the name that is missing, if an upgrade of pytest or pytest-benchmark has removed it."""

import pytest

from ascendbench.harness.plugin import private


def pytest_generate_tests(metafunc):
    if "definitions" in metafunc.fixturenames:
        metafunc.parametrize("definitions", [len(private.fixture_definitions(metafunc, "tmp_path"))])


def test_the_definitions_of_a_fixture(definitions, tmp_path):
    assert definitions == 1


@pytest.mark.parametrize("second", ["b-c"])
@pytest.mark.parametrize("first", ["a"])
def test_the_parts_of_an_id(request, first, second):
    assert private.parameter_ids(request.node) == [first, second]


def test_pytest_benchmarks_session(pytestconfig):
    assert isinstance(private.benchmark_session(pytestconfig).benchmarks, list)


def test_replacing_a_fixtures_value_and_tearing_down(request, tmp_path):
    (definition,) = request._fixturemanager.getfixturedefs("tmp_path", request.node)
    private.replace_fixture_value(definition, request, tmp_path / "other")
    private.tear_down_to(request.node)
    assert request.getfixturevalue("tmp_path") == tmp_path / "other"
