"""Whether a figure's own samples speak against trusting it."""

from ascendbench.results.model import Metric

_LEAST_SPREAD = 0.01  # A smaller spread leaves the median known to within 1%, which is what "steady" means.


def is_unsteady(metric: Metric) -> bool:
    """Tells whether the samples scatter. `Metric.steady` is also false for a few samples that all agree."""
    return metric.steady is False and (metric.spread is None or metric.spread >= _LEAST_SPREAD)
