"""Remembering which checks have failed, for pytest's `--lf`.

Pytest would rerun a check on just the device on which it failed. Without the other cards beside it, a slow card would
pass and a wrong one would not be named. So the checks are kept by their ids, and run again on all devices.
"""

from collections.abc import Iterable

import msgspec
import pytest

from ascendbench.results.model import FAILURES, Check

_KEY = "ascendbench/lastfailed"
_Failure = tuple[str, tuple[int, ...]]


def _stored(config: pytest.Config) -> set[_Failure]:
    cache = getattr(config, "cache", None)  # it is absent under `-p no:cacheprovider`
    try:
        return msgspec.convert(cache.get(_KEY, []) if cache else [], set[_Failure])
    except msgspec.ValidationError:
        return set()


def remember_failures(config: pytest.Config, checks: Iterable[Check]) -> None:
    """Adds a run's failures. An earlier one stays until that check has passed or been skipped on the same devices."""
    before = _stored(config)
    failures = set(before)
    for check in checks:
        if check.outcome in FAILURES and check.kind != "setup":
            failures.add((check.id, tuple(check.devices)))
        elif check.outcome != "not_run":
            failures -= {(check.id, tuple(check.devices)), (_id_of_loading(check.id), ())}
    if failures != before and getattr(config, "cache", None):
        config.cache.set(_KEY, sorted(failures))


def _id_of_loading(check_id: str) -> str:
    """Gives the id under which a report shows that the check's file could not be loaded."""
    return f"{check_id.partition('::')[0]}::collection"


def failed_last_time(config: pytest.Config, ids: Iterable[str]) -> set[str]:
    """Gives those of the ids that have failed, or whose file could not be loaded."""
    failed = {id for id, _ in _stored(config)}
    return {id for id in ids if id in failed or _id_of_loading(id) in failed}
