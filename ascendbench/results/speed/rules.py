"""The config's limits and tolerances."""

import functools
import math
import re
from collections.abc import Sequence
from typing import Annotated

import msgspec

DEFAULT_TOLERANCE = 0.05


@functools.cache
def _compiled(pattern: str) -> re.Pattern[str]:
    return re.compile(".*".join(map(re.escape, re.split(r"\*+", pattern))), re.IGNORECASE | re.DOTALL)


def matches(pattern: str, text: str) -> bool:
    """Tells whether the text fits the pattern, in any letter case. Only `*` is special, since ids hold brackets."""
    return _compiled(pattern).fullmatch(text) is not None


class Rule(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    """The patterns that say which figures a limit or a tolerance is for."""

    check: str = "*"
    metric: str = "*"
    soc: str = "*"
    target: str = "*"
    level: str = "*"

    def applies_to_run(self, target: str, level: str, socs: Sequence[str]) -> bool:
        """Tells whether the rule is for a run with this target and level, and with one of these SoCs."""
        on_soc = any(matches(self.soc, soc) for soc in socs or [""])
        return on_soc and matches(self.target, target) and matches(self.level, level)

    def covers(self, check: str, metric: str) -> bool:
        """Tells whether the rule is for the metric of that name in the check of that id."""
        return matches(self.check, check) and matches(self.metric, metric)


class Limit(Rule, kw_only=True):
    """A `[[limit]]` of the config: bounds on a figure, in the figure's own unit."""

    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.least, self.most) if bound is not None]
        if not bounds or not all(map(math.isfinite, bounds)) or bounds != sorted(bounds):
            raise ValueError("a limit needs least, or most, or both, as finite numbers in that order")


class Tolerance(Rule, kw_only=True):
    """A `[[tolerance]]` of the config: how much worse than its peers or its history a figure may be."""

    percent: Annotated[float, msgspec.Meta(gt=0, le=1e6)]


def tolerance_of(rules: Sequence[Tolerance], check: str, metric: str) -> float:
    """Gives a figure's tolerance as a fraction. The last rule that covers it wins."""
    return next((rule.percent / 100 for rule in reversed(rules) if rule.covers(check, metric)), DEFAULT_TOLERANCE)
