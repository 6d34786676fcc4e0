"""Which of the collected tests run, in which order, and how to tell the user what was left out."""

import shlex

import pytest

from ascendbench.harness.config.suites import suite_of, suite_rank

_FILTERS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
}


def without_unnamed_suites(config: pytest.Config, items: list[pytest.Item], has_duration: bool) -> list[pytest.Item]:
    """Sorts the tests by suite, and drops the built-in suites that run only when they are named.

    The default run gives pytest the whole folder of built-in suites, so it collects those too.
    """
    named = {
        suite.name
        for suite in (suite_of(config.invocation_params.dir / _path_of(word)) for word in config.args)
        if suite
    }

    def is_wanted(item: pytest.Item) -> bool:
        suite = suite_of(item.path)
        return suite is None or not suite.is_built_in or suite.name in named or suite.runs_unnamed(has_duration)

    return sorted(filter(is_wanted, items), key=lambda item: (any(item.iter_markers("last")), suite_rank(item.path)))


def _path_of(argument: str) -> str:
    return argument.partition("::")[0]


def describe_selection(config: pytest.Config, collected: int, kept: int, spans_hosts: bool) -> str | None:
    """Puts the run's filters in words, or gives None if it has none. The counts are from before and after them."""
    filters = [shlex.quote(word) for word in config.args if word != _path_of(word)]
    for option, flag in _FILTERS.items():
        value = config.getoption(option, None) or []
        filters += [f"{flag} {shlex.quote(str(each))}" for each in ([value] if isinstance(value, str) else value)]
    filters += ["--lf"] if config.getoption("lf", False) else []
    filters += ["only checks on ranks, as the run spans hosts"] if spans_hosts and kept < collected else []
    if kept == collected:
        return ", ".join(filters) or None
    return f"{', '.join(filters) or 'a conftest.py or a plugin'}: {collected - kept} of {collected} checks left out"
