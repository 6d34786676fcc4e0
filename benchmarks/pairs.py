"""Ratios that hold on a noisy host: the median over interleaved pairs."""

import statistics
import timeit
from collections.abc import Callable

PAIRS = 31


def ratio(ours: Callable[[], float], baseline: Callable[[], float], pairs: int = PAIRS) -> tuple[float, str]:
    """Each callable gives seconds. The note has the baseline's time, and the baseline against itself."""
    ours(), baseline()
    rounds = [(baseline(), ours(), baseline()) for _ in range(pairs)]
    against_itself = statistics.median(first / last for first, _, last in rounds)
    seconds = statistics.median(first for first, _, _ in rounds)
    value = statistics.median(2 * middle / (first + last) for first, middle, last in rounds)
    return value, f"Baseline {seconds * 1e6:,.4g} us; against itself {against_itself:.2f}."


def timer(statement: str, number: int, names: dict[str, object], then: str = "None") -> Callable[[], float]:
    """Seconds for one statement. `then` runs after each batch, untimed."""
    timed, untimed = (timeit.Timer(each, globals=names) for each in (statement, then))

    def seconds() -> float:
        total = timed.timeit(number)
        untimed.timeit(1)
        return total / number

    return seconds
