import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import check, metric, report

from ascendbench.results import wording
from ascendbench.results.render.view.headlines import headlines

OUTCOMES = ["passed", "failed", "error", "timeout", "skipped", "not_run"]


@given(st.lists(st.sampled_from(OUTCOMES), max_size=5), st.booleans())
def test_a_run_passes_only_if_all_that_applied_passed(outcomes, complete):
    judged = report(*(check(outcome=outcome, id=str(n)) for n, outcome in enumerate(outcomes)), complete=complete)
    assert (judged.verdict == "pass") == (complete and set(outcomes) - {"skipped"} == {"passed"})
    assert bool(judged.reasons) == (judged.verdict == "fail")


def test_a_device_on_which_nothing_ran_is_untested():
    skipped = report(check([0]), check([1], "skipped"))
    assert ([device.verdict for device in skipped.devices], skipped.verdict) == (["pass", "untested"], "fail")
    left_out = report(check([0]))
    assert ([device.verdict for device in left_out.devices], left_out.verdict) == (["pass", "untested"], "pass")


def test_headlines_compare_like_with_like_and_show_the_worst_link():
    def rung(size, value):
        return metric(value, name=f"x[{size}]", size=size, headline="product")

    ladders = [check([0], metrics=[rung(1, 10), rung(2, 20)]), check([1], metrics=[rung(1, 9)])]
    links = [
        check(pair, metrics=[metric(value, headline="link", link=pair)]) for pair, value in [([0, 1], 50), ([0, 2], 5)]
    ]
    lines = headlines(report(*ladders, *links, devices=3))
    assert [[bar.metric.value for bar in line.bars] for line in lines] == [[10, 9], [5]]


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0"), (0.012345, "0.0123"), (24.14, "24.1"), (9.9999, "10.0"), (4217.3, "4,217")]
)
def test_figure(value, text):
    assert wording.figure(value) == text
