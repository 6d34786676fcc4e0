import copy
import json

import numpy as np
import pytest
from product import ASCENDBENCH, ROOT, command
from samples import check, metric, report
from simulations import host_report

from ascendbench.errors import InputError
from ascendbench.results import compare, merge
from ascendbench.results.render.pytest_benchmark import read_benchmarks
from ascendbench.results.store.files import render_json

NOISY = sorted((ROOT / "tests/data/noisy-runs").glob("*.json"))


def test_noisy_runs_of_unchanged_code():
    runs = [read_benchmarks(path.read_bytes()) for path in NOISY]
    clean, slowed = [], {3: [], 5: []}
    for run in runs:
        others = [other for other in runs if other is not run]
        clean.append(compare(others, [run]).verdict)
        for factor, found in slowed.items():
            for place in range(len(run.checks)):
                changed = copy.deepcopy(run)
                changed.checks[place].metrics[0].value *= factor
                changes = compare(others, [changed]).changes
                found += [change.verdict for change in changes if change.check == changed.checks[place].id]
    print(clean.count("fail"), slowed[5].count("fail"), slowed[3].count("pass"), "of", len(slowed[5]))
    assert (clean.count("fail") <= 1, slowed[5].count("fail") >= 0.85 * 240, slowed[3].count("pass")) == (True, True, 0)


def test_what_an_upgrade_changed():
    def side(outcomes, rule, free, **stack):
        checks = [check(id=f"s::{name}", outcome=outcome) for name, outcome in outcomes.items()]
        whole = report(*checks, check(id="s::cast", facts={"nan": rule}), stack=stack)
        whole.devices[0].memory_free_mb, whole.devices[0].memory_total_mb = free, 65536
        return [whole]

    before = side({"a": "passed", "b": "passed", "c": "passed", "d": "skipped"}, "zero", 61000, cann="8.5.0")
    after = side({"a": "error", "b": "skipped", "d": "passed"}, "least", 59000, cann="9.0.0")
    found = compare(before, after)
    assert (found.verdict, found.stack) == ("fail", ["cann 8.5.0 to 9.0.0"])
    assert {change.check: change.verdict for change in found.changes} == {
        **dict.fromkeys(["s::a", "s::b", "s::c", "s::cast", "free memory"], "fail"),
        "s::d": "pass",
    }
    assert compare(before, before).verdict == "pass"
    with pytest.raises(InputError, match="emulated"):
        compare(before, [report(check(), emulated=True)])


def test_one_run_against_one_borrows_the_other_metrics_noise():
    random = np.random.default_rng(0)
    before, after = (host_report(0, random) for _ in range(2))
    after.checks[5].metrics[0].value /= 2
    (worse,) = [change for change in compare([before], [after]).changes if change.verdict == "fail"]
    assert (worse.check, worse.interval[0] < 0.5 < worse.interval[1]) == ("s/f::t5", True)
    assert compare([report(check(metrics=[metric(1)]))], [report(check(metrics=[metric(1)]))]).verdict == "inconclusive"


def test_the_compare_command(tmp_path):
    done = command(*ASCENDBENCH, "compare", "--baseline", NOISY[0].parent, "--candidate", NOISY[0], "--json")
    answer = json.loads(done.stdout)
    assert (done.returncode, answer["verdict"], len(answer["changes"]), len(answer["baseline"])) == (
        3,
        "inconclusive",
        20,
        11,
    )
    (tmp_path / "cut.json").write_bytes(NOISY[0].read_bytes()[:999])
    done = command(*ASCENDBENCH, "compare", "--baseline", tmp_path, "--candidate", NOISY[0])
    assert (done.returncode, "cut.json is not an ascendbench report" in done.stderr) == (2, True)


def test_a_fleet(tmp_path):
    random, slow = np.random.default_rng(0), {(3, 1), (17, 7)}
    for number in range(24):
        whole = host_report(number, random, slow, stack={"driver": "24.1" if number == 9 else "25.5"})
        if number == 20:
            whole.checks[0].outcome, whole.devices[0].verdict, whole.verdict = "failed", "fail", "fail"
        (tmp_path / f"{number}.json").write_text(render_json(whole))
    hosts = tmp_path / "hosts.txt"
    hosts.write_bytes("\ufeffHOST-1 slots=8\r\n# 机房\r\nhost-99\r\n".encode())
    done = command(*ASCENDBENCH, "fleet", tmp_path, "--json", "--expect-hosts", hosts, "--out", tmp_path / "out")
    answer = json.loads(done.stdout)
    found = [(each["host"], each["device"], each["serial"]) for each in answer["suspects"]]
    assert (found[0], sorted(found[1:])) == (("host-20", 0, "S20-0"), [("host-17", 7, "S17-7"), ("host-3", 1, "S3-1")])
    assert (done.returncode, answer["missing"]) == (1, ["host-99"])
    assert answer["odd_versions"] == ["driver is 24.1 on host-9; most Ascend910B3 hosts have 25.5."]
    text = command(*ASCENDBENCH, "fleet", tmp_path, "--expect-hosts", hosts).stdout
    assert "FAIL: 3 suspects among 24 hosts; 1 never reported." in text
    assert "host-17, device 7 (S17-7): 1" in text
    hosts.write_text("# the export failed\n")
    done = command(*ASCENDBENCH, "fleet", tmp_path, "--expect-hosts", hosts)
    assert (done.returncode, "hosts.txt names none" in done.stderr) == (2, True)


@pytest.mark.parametrize("hosts", [1, 2, 8])
def test_small_healthy_fleets_pass(hosts):
    random = np.random.default_rng(hosts)
    assert {merge(host_report(n, random) for n in range(hosts)).verdict for _ in range(5)} == {"pass"}


def test_a_hosts_latest_report_counts_and_namesakes_are_kept_apart():
    random = np.random.default_rng(0)
    old, new, namesake = host_report(0, random, {(0, 0)}), host_report(0, random), host_report(1, random, {(1, 2)})
    new.started, namesake.host.name = "2026-01-02T00:00:00Z", "host-0"
    fleet = merge([new, old, namesake])
    assert (fleet.hosts, [each.serial for each in fleet.suspects]) == (2, ["S1-2"])
