"""A card that is known to be wrong is no standard for the speed of its peers."""

import pytest

from ascendbench.results.model import Check, Metric
from ascendbench.results.speed.decision import Figure
from ascendbench.results.speed.peers import without_doubtful_leaders


@pytest.mark.parametrize(
    ("speeds", "wrong", "clock", "kept"),
    [
        ([10, 10, 20], {2}, "device", [[0, 1]]),
        ([10, 20], {1}, "device", []),
        ([10, 10, 5], {2}, "device", [[0, 1, 2]]),  # it may still be found slow
        ([10, 20], {0, 1}, "device", [[0, 1]]),  # a check that fails everywhere says nothing of a card
        ([10, 20], {1}, "host", [[0, 1]]),
        ([10, 20], set(), "device", [[0, 1]]),
    ],
)
def test_only_its_leading_figures_are_dropped(speeds, wrong, clock, kept):
    checks, group = [], []
    for device, speed in enumerate(speeds):
        ending = {"outcome": "failed", "symptom": "wrong"} if device in wrong else {"outcome": "passed"}
        checks.append(Check(id="clock", suite="s", devices=[device], **ending))
        metric = Metric(name="rate", value=speed, unit="GB/s", better="higher", method="", clock=clock)
        group.append(Figure(Check(id="copy", suite="s", devices=[device], outcome="passed"), metric, 0.1))
    groups = without_doubtful_leaders([group], checks)
    assert [[figure.check.devices[0] for figure in each] for each in groups] == kept
