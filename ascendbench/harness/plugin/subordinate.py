"""What the pytest of a worker or a rank leaves to the controller's, which sees the results of all."""

from pathlib import Path
from typing import Any

_CONTROLLER_OPTIONS = ("maxfail", "collectonly", "xmlpath", "benchmark_json", "benchmark_save", "benchmark_autosave")


def subordinate_args(log: Path) -> list[str]:
    """Gives the arguments that keep such a pytest quiet, and put its temporary files beside its log."""
    return ["--color=no", "--verbosity=-2", "--no-header", "--no-summary", f"--basetemp={log.with_suffix('')}"]


def make_subordinate(config: Any, has_terminal: bool = False) -> None:
    """Turns off the controller's options. Call it before pytest is configured."""
    for option in _CONTROLLER_OPTIONS:
        setattr(config.option, option, None)
    config.option.hypothesis_seed = getattr(config.option, "hypothesis_seed", None) or "0"  # so that runs compare
    if not has_terminal:
        config.option.usepdb = config.option.trace = False
    config.option.lf = False  # see `last_failed`
    if config.pluginmanager.has_plugin("cacheprovider"):
        config.pluginmanager.register(_CacheGuard())


class _CacheGuard:
    def pytest_collection_finish(self, session: Any) -> None:
        """Keeps this pytest from saving its own failures, which would change what a later worker collects.

        Pytest saves none when it only shows its cache. By now it is too late for that option to have another effect.
        """
        session.config.option.cacheshow = True
