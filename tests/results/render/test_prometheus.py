import pytest
from hypothesis import given
from hypothesis import strategies as st
from product import ASCENDBENCH, ROOT, command
from prometheus_client.parser import text_string_to_metric_families
from samples import check, metric, report

from ascendbench.results.render.prometheus import render_prometheus


def parsed(text):
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    # Prometheus takes an empty label for none.
    series = {(each.name, frozenset(pair for pair in each.labels.items() if pair[1])) for each in samples}
    assert (len(series), {each.timestamp for each in samples}) == (len(samples), {None})
    return samples


def values(samples, name, **labels):
    return [each.value for each in samples if each.name == name and labels.items() <= each.labels.items()]


def test_the_command_on_a_whole_run():
    done = command(*ASCENDBENCH, "report", ROOT / "reports/sample/report.json", "--format=prometheus")
    samples = parsed(done.stdout)
    assert {each.labels["emulated"] for each in samples} == {"true"}
    assert not any("number" in each.labels for each in samples)
    assert len(values(samples, "ascendbench_figure_bytes_per_second")) > 10
    documented = (ROOT / "docs/prometheus.md").read_text()
    assert {each.name for each in samples if f"`{each.name.removeprefix('ascendbench_')}`" not in documented} == set()


@pytest.mark.parametrize(
    ("unit", "name", "value"),
    [
        ("GB/s", "bytes_per_second", 2e9),
        ("TFLOPS", "operations_per_second", 2e12),
        ("TOPS", "operations_per_second", 2e12),
        ("us", "seconds", 2e-6),
        ("ms", "seconds", 2e-3),
        ("MiB", "bytes", 2 << 20),
        ("%", "ratio", 0.02),
        ("tokens/s", "per_second", 2),
        ("个", "value", 2),
    ],
)
def test_figures_are_in_base_units(unit, name, value):
    samples = parsed(render_prometheus(report(check(metrics=[metric(2, unit=unit)]))))
    assert values(samples, f"ascendbench_figure_{name}", devices="0") == [pytest.approx(value)]


def test_verdicts():
    failed = check([1], "failed", symptom="device_fault", blames=[1])
    samples = parsed(render_prometheus(report(check(), failed, check([2], "skipped"), devices=3)))
    verdicts = [each.labels["verdict"] for each in samples if each.name.endswith("device_verdict") and each.value]
    assert (values(samples, "ascendbench_run_passed"), verdicts) == ([0], ["pass", "fail", "untested"])
    assert values(samples, "ascendbench_check_passed") == [1, 0]
    assert values(samples, "ascendbench_run_failures", cause="card") == [1]


@given(st.lists(st.text('a"\\\n{},=#\x1b\ud800测 ', max_size=6), max_size=4))
def test_any_names_give_a_file_that_parses_and_loses_no_figure(names):
    checks = [check(id=name, metrics=[metric(name=name), metric(name=name)]) for name in names]
    samples = parsed(render_prometheus(report(*checks)))
    assert len(values(samples, "ascendbench_figure_bytes_per_second")) == 2 * len(names)
