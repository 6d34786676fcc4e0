"""A figure over time, in bounded memory."""

import math

from ascendbench.results.model import Points

_MOST_POINTS = 240


class Series:
    """A curve of at most 240 points, however many values are added.

    Each point is the mean of the same number of values. When the curve is full, neighbours are merged in pairs.
    """

    def __init__(self) -> None:
        self._sums: list[
            list[float]
        ] = []  # For each point: the sum of its seconds, the sum of its values, their count.
        self._values_per_point = 1

    def add(self, seconds: float, value: float) -> None:
        """Adds a value, taken that many seconds after the start. Both must be finite."""
        if not math.isfinite(seconds + value):
            raise ValueError(f"a chart's point must be finite, not ({seconds!r}, {value!r})")
        if not self._sums or self._sums[-1][2] >= self._values_per_point:
            if len(self._sums) == _MOST_POINTS:
                pairs = zip(self._sums[::2], self._sums[1::2], strict=True)
                self._sums = [[a + b for a, b in zip(*pair, strict=True)] for pair in pairs]
                self._values_per_point *= 2
            self._sums.append([0.0, 0.0, 0.0])
        last = self._sums[-1]
        last[0] += float(seconds)  # float, since a report cannot hold NumPy's or torch's numbers
        last[1] += float(value)
        last[2] += 1

    def points(self) -> Points:
        """Gives the curve, rounded for a report."""
        return [(round(seconds / count, 2), float(f"{value / count:.5g}")) for seconds, value, count in self._sums]
