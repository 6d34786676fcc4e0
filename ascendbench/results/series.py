"""A figure over time, in bounded memory."""

import math

from ascendbench.results.model import Points

_MOST_POINTS = 240


class Series:
    """Each point is the mean of as many values. When it is full, neighbours are merged."""

    def __init__(self) -> None:
        self._sums: list[list[float]] = []
        self._width = 1

    def add(self, seconds: float, value: float) -> None:
        if not math.isfinite(seconds + value):
            raise ValueError(f"a chart's point must be finite, not ({seconds!r}, {value!r})")
        if not self._sums or self._sums[-1][2] >= self._width:
            if len(self._sums) == _MOST_POINTS:
                pairs = zip(self._sums[::2], self._sums[1::2], strict=True)
                self._sums = [[a + b for a, b in zip(*pair, strict=True)] for pair in pairs]
                self._width *= 2
            self._sums.append([0.0, 0.0, 0.0])
        self._sums[-1] = [total + more for total, more in zip(self._sums[-1], (seconds, value, 1), strict=True)]

    def points(self) -> Points:
        return [(round(seconds / count, 2), float(f"{value / count:.5g}")) for seconds, value, count in self._sums]
