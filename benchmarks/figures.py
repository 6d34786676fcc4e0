"""A figure with its target."""

import math
from typing import NamedTuple


class Figure(NamedTuple):
    name: str
    value: float
    least: float = -math.inf
    most: float = math.inf
    note: str = ""

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    def __str__(self) -> str:
        bounds = {"at least": self.least, "at most": self.most}
        target = ", ".join(f"{words} {bound:g}" for words, bound in bounds.items() if math.isfinite(bound))
        return f"{'met ' if self.met else 'MISS'} {self.name}: {self.value:.3g} ({target}). {self.note}".strip()
