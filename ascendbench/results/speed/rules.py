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
    """Only `*` is special, since checks' ids hold brackets. Letter case is not."""
    return _compiled(pattern).fullmatch(text) is not None


class Rule(msgspec.Struct, kw_only=True, forbid_unknown_fields=True):
    check: str = "*"
    metric: str = "*"
    soc: str = "*"
    target: str = "*"
    level: str = "*"

    def applies_to_run(self, target: str, level: str, socs: Sequence[str]) -> bool:
        on_soc = any(matches(self.soc, soc) for soc in socs or [""])
        return on_soc and matches(self.target, target) and matches(self.level, level)

    def covers(self, check: str, metric: str) -> bool:
        return matches(self.check, check) and matches(self.metric, metric)


class Limit(Rule, kw_only=True):
    least: float | None = None
    most: float | None = None

    def __post_init__(self) -> None:
        bounds = [bound for bound in (self.least, self.most) if bound is not None]
        if not bounds or not all(0 < bound < math.inf for bound in bounds) or bounds != sorted(bounds):
            raise ValueError("a limit needs least, or most, or both, above 0 and in that order")


class Tolerance(Rule, kw_only=True):
    percent: Annotated[float, msgspec.Meta(gt=0, le=1e6)]


def tolerance_of(rules: Sequence[Tolerance], check: str, metric: str) -> float:
    """The last rule that covers it wins."""
    return next((rule.percent / 100 for rule in reversed(rules) if rule.covers(check, metric)), DEFAULT_TOLERANCE)
