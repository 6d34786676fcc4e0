"""`run --hosts` on real sshd hosts."""

import csv
import json
import os
import shlex
import signal
from pathlib import Path

import psutil
import pytest
from product import ASCENDBENCH, command, wait_until, write
from ssh_hosts import WAITS, SshHosts, start_run

pytestmark = pytest.mark.slow
ONE_COPY = ["--", "-k", "(test_host_to_device and 64MiB) or mine"]


def ended(process, status):
    text = process.communicate(timeout=600)[0]
    assert process.returncode == status, text
    assert "Traceback" not in text
    return text


def rows(folder):
    return {row["host"]: row for row in json.loads((folder / "out/fleet.json").read_text())["standing"]}


def test_a_slow_card_and_a_host_that_is_down_and_then_the_retest(tmp_path):
    write(tmp_path / "order.toml", 'target = "emulator"\n[require]\nsoc = "910B3"\ndevices = 2\n')
    write(tmp_path / "my checks/$(answer).py", "")
    write(tmp_path / "my checks/answer.py", "ANSWER = 42")
    write(tmp_path / "my checks/test_mine.py", "from answer import ANSWER\ndef test_it():\n    assert ANSWER == 42")
    words = ["--hosts=node[1-4]", "--config=order.toml", "transfer/host_link", "my checks/test_mine.py", *ONE_COPY]
    with SshHosts(tmp_path / "hosts", "node1", "node2", "node3", "node4") as hosts:
        hosts["node2"].install("--ascend-fault=slow-copy@1")
        for name in ("node1", "node2", "node3"):
            hosts[name].start()
        text = ended(start_run(tmp_path, hosts, *words), 1)
        assert "Hosts: 0 running, 3 done, 1 failed." in text
        found = rows(tmp_path)
        assert [row["verdict"] for row in found.values()] == ["pass", "fail", "pass", "fail"]
        assert [card["verdict"] for card in found["node2"]["cards"]] == ["pass", "fail"]
        assert "Connection refused" in found["node4"]["no_report"]
        assert found["node1"]["ran"][0]["suites"] == ["transfer", "mine"]
        assert (tmp_path / "out" / found["node2"]["ran"][0]["page"]).name == "report.html"
        repeat = shlex.split(found["node2"]["failures"][0]["repeat"])
        assert Path(repeat[repeat.index("--config") + 1]).is_file()
        assert "--no-terms" in repeat
        again = command(*ASCENDBENCH, "fleet", "out", "--json", cwd=tmp_path)
        assert json.loads(again.stdout)["id"] == json.loads((tmp_path / "out/fleet.json").read_text())["id"]

        hosts["node2"].install()
        hosts["node4"].start()
        ended(start_run(tmp_path, hosts, "--retest", *words), 0)
        assert [host.starts for host in hosts.values()] == [1, 2, 1, 1]
        assert [len(host.runs) for host in hosts.values()] == [0, 1, 0, 0]  # The files of the run that failed stay.
    assert [run["passed"] for run in rows(tmp_path)["node2"]["ran"]] == [False, True]
    assert len(list(tmp_path.glob("out/hosts/node2/*/report.json"))) == 2
    table = list(csv.DictReader((tmp_path / "out/hosts.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["host"], row["device"], row["verdict"]) for row in table] == [
        (name, id, "pass") for name in hosts for id in "01"
    ]


def test_after_a_pass_a_host_keeps_what_a_check_wrote_and_nothing_else(tmp_path):
    write(tmp_path / "test_writes.py", "def test_it():\n    open('evidence.txt', 'w').close()")
    with SshHosts(tmp_path / "hosts", "node1") as hosts:
        hosts["node1"].start()
        ended(start_run(tmp_path, hosts, "--hosts=node1", "test_writes.py", "--emulator-devices=1"), 3)
        (run,) = hosts["node1"].runs
    assert rows(tmp_path)["node1"]["verdict"] == "pass"
    assert [file.name for file in run.rglob("*") if file.name in ("evidence.txt", "test_writes.py", "report.json")] == [
        "evidence.txt"
    ]


@pytest.fixture
def waiting(tmp_path):
    """A run on one host whose check waits for a file. It gives the host, the command, and the check's process."""
    write(tmp_path / "test_waits.py", WAITS)
    with SshHosts(tmp_path / "hosts", "node1") as hosts:
        host = hosts["node1"]
        host.start()

        def start(*words):
            return start_run(
                tmp_path, hosts, "--hosts=node1", "test_waits.py", "--emulator-devices=1", "--deadline=300", *words
            )

        process, pid = start(), host.home / "pid"
        try:
            wait_until(lambda: (pid.exists() and pid.read_text()) or process.poll() is not None)
            yield host, process, psutil.Process(int(pid.read_text())), start
        finally:
            (host.home / "go").touch()
            process.kill()


def test_ctrl_c_ends_the_remote_run_and_gathers_what_it_has(tmp_path, waiting):
    _, process, check, _ = waiting
    os.killpg(process.pid, signal.SIGINT)
    ended(process, 1)
    assert not check.is_running()
    assert "did not finish" in " ".join(rows(tmp_path)["node1"]["missing"])


def test_a_lost_connection_loses_no_run(tmp_path, waiting):
    host, process, check, start = waiting
    (ssh,) = psutil.Process(process.pid).children()
    ssh.kill()
    ended(process, 1)
    assert "--retest" in rows(tmp_path)["node1"]["no_report"]
    assert check.is_running()

    (host.home / "go").touch()
    text = ended(start("--retest"), 3)  # One host without figures has nothing to be compared with.
    assert "Starting the run" not in text
    assert (rows(tmp_path)["node1"]["verdict"], rows(tmp_path)["node1"]["runs"]) == ("pass", 1)
