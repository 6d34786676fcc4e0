"""Which of the collected tests run, in which order, and how to tell the user what was left out."""

import shlex

import pytest

from ascendbench.harness.config.suites import SUITES_FOLDER, suite_of, suite_rank

_FILTERS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
}


def named_suites(config: pytest.Config) -> set[str]:
    """Gives the suites that the user has named, or has named a file of.

    The default run also gives pytest the folders of other packages' default suites. Those do not count as named.
    """
    paths = [config.invocation_params.dir / _path_of(word) for word in config.args]
    is_default_run = any(path.resolve() == SUITES_FOLDER for path in paths)
    suites = filter(None, map(suite_of, paths))
    return {suite.name for suite in suites if suite.is_built_in or not (is_default_run and suite.default)}


def without_unnamed_suites(config: pytest.Config, items: list[pytest.Item], has_duration: bool) -> list[pytest.Item]:
    """Sorts the tests by suite, and drops the built-in suites that run only when they are named.

    The default run gives pytest the whole folder of built-in suites, so it collects those too.
    """
    named = named_suites(config)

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
