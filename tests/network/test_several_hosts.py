"""Runs on several hosts, with a fault on one of them."""

import pytest
from torchrun_hosts import run_on_hosts

pytestmark = pytest.mark.acceptance


def failures(run):
    failed = [check for check in run.checks() if check["outcome"] in ("failed", "error", "timeout")]
    return {check["id"].rpartition("::")[2]: (check["cause"], check["blames_ranks"]) for check in failed}


def failed_ranks(run):
    return [member["rank"] for member in run.report["ranks"] if member["verdict"] == "fail"]


def test_a_slow_host_is_named_alone(tmp_path):
    slow = ["--fault=slow-link@0", "--fault=slow-link@1"]
    run = run_on_hosts(tmp_path, ["mesh", "network"], [[], [], slow, []], "test_each_host or test_ports.py")
    assert (failures(run), failed_ranks(run)) == ({"test_each_host": ("link", [4, 5])}, []), run.text
    assert "Tried in pairs, host 2 (" in run.check("test_each_host")["message"]
    outcomes = {check["id"]: check["outcome"] for check in run.checks("network/")}
    assert outcomes.pop("network/ports::test_ub") == "skipped"  # only the 950 has these links
    assert list(outcomes.values()) == ["passed"] * 10


def test_healthy_hosts_pass_on_the_real_clock(tmp_path):
    run = run_on_hosts(tmp_path, ["mesh"], [["--emulator-clock=real"]] * 3, "test_each_host")
    assert [check["outcome"] for check in run.checks()] == ["passed"], run.text


def test_a_bad_card_is_named_alone(tmp_path):
    options = [[], [], ["--fault=corrupt-collective@1"], []]
    run = run_on_hosts(tmp_path, ["mesh"], options, "test_each_host or test_dtypes and all_reduce")
    assert failures(run) == {"test_dtypes[all_reduce]": ("card", [5]), "test_each_host": ("card", [5])}, run.text
    assert (failed_ranks(run), run.verdicts) == ([5], {0: "pass", 1: "pass"})


def test_a_pair_that_hangs_stops_no_other(tmp_path):
    """hccn_tool is denied, so nothing shows that the port is down before the first collective hangs."""
    words, options = ["mesh", "--emulator-dcmi=container", "--deadline=15"], [[], ["--fault=port-down@0"], [], []]
    run = run_on_hosts(tmp_path, words, options, "test_dtypes and all_reduce")
    assert (failures(run), failed_ranks(run)) == ({"test_dtypes[all_reduce]": ("link", [2, 3])}, []), run.text
    assert "Tried in pairs, host 1 (" in run.check("test_dtypes")["message"]
    assert any(note.startswith("Not compared: TLS and links of host 0") for note in run.report["notes"])


def test_mismatches_are_named_and_no_collective_is_tried(tmp_path):
    options = [["--fault=port-down@1"], ["--fault=tls-mismatch@0", "--fault=tls-mismatch@1", "--emulator-cann=9.0.0"]]
    run = run_on_hosts(tmp_path, ["mesh", "network"], options, "test_pairs or test_link")
    assert failures(run) == {
        "hosts_cann": ("stack", []),
        "hosts_tls": ("link", [2, 3]),
        "hosts_link": ("link", [1]),
        "test_link": ("link", [1]),
    }, run.text
    assert [run.check(name)["blames"] for name in ("hosts_tls", "hosts_link", "test_link")] == [[], [1], [1]]
    assert "9.0.0 on host 1 (" in run.check("hosts_cann")["message"]
    assert (run.check("test_pairs")["outcome"], failed_ranks(run)) == ("not_run", [])


def test_counters_are_read_again_on_every_host(tmp_path):
    options = [[], ["--fault=weak-optics@1"]]
    run = run_on_hosts(tmp_path, ["mesh", "network"], options, "test_speed and all_reduce or counters or optics")
    assert failures(run) == {"test_optics": ("link", [3]), "test_error_counters": ("link", [3])}, run.text
    assert run.checks()[-1]["message"].startswith("The port of device 1 of host 1 (")
