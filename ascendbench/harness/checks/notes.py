"""The `notes` fixture: what a check found out, apart from its figures. It is kept whether or not the check passes."""

from ascendbench.results.model import Points
from ascendbench.results.series import Series


class Notes:
    def __init__(self) -> None:
        self._facts: dict[str, str] = {}
        self._warnings: list[str] = []
        self._charts: dict[str, Series] = {}

    def fact(self, name: str, value: object) -> None:
        """Something about the device or the stack that a later run should find unchanged."""
        self._facts[str(name)] = str(value)

    def warn(self, message: str) -> None:
        """Shown in the summary. It does not fail the run."""
        self._warnings.append(str(message))

    def chart(self, name: str, seconds: float, value: float) -> None:
        """A point of a chart over time. However many there are, the report keeps a few hundred."""
        self._charts.setdefault(str(name), Series()).add(seconds, value)

    def _series(self) -> dict[str, Points]:
        return {name: series.points() for name, series in self._charts.items()}
