"""A program that ends leaders and graphs in several ways, and prints what each left behind, as JSON.

It imports torch once and forks for each process. A fork ends as a whole program does, with the interpreter's clean-up
and then torch's. Each argument is `ENDING:STATE,STATE,...`, with a state for each follower, or `ENDING:graph`.
"""

import json
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import psutil
import torch
import torch_npu  # noqa: F401

from ascendbench import dataflow
from ascendbench.sharing import init_share_memory, share_memory


def fork(function, *arguments):
    if pid := os.fork():
        return pid
    global kept  # as a program keeps its model in a global variable until the end
    kept = function(*arguments)
    sys.exit()


def wait_for(path):
    limit = time.monotonic() + 120
    while not path.exists():
        assert time.monotonic() < limit, f"{path} never came"
        time.sleep(0.02)


def status_of(pid):
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def end(ending):
    if ending == "exit":
        sys.exit(0)
    if ending == "raise":
        raise KeyError("the program's own error")
    if ending == "killed":
        os.kill(os.getpid(), signal.SIGKILL)


def lead(folder, followers, ending):
    manager = init_share_memory(followers + 1, 0, base_port=0, timeout=120)
    (folder / "port.new").write_text(str(manager.port))
    (folder / "port.new").rename(folder / "port")
    model = share_memory(torch.nn.Linear(64, 64), "npu:0", torch.float16)
    wait_for(folder / "leader-may-end")
    end(ending)
    return model


def follow(folder, world, instance, state):
    wait_for(folder / "port")
    init_share_memory(world, instance, base_port=int((folder / "port").read_text()), timeout=120)
    model = share_memory(torch.nn.Linear(64, 64, device="meta"), "npu:0", torch.float16)
    (folder / f"attached-{instance}").touch()
    if state == "alive":
        wait_for(folder / "leader-has-ended")
    end(state)
    return model


def run_sharing(folder, ending, states):
    leader = fork(lead, folder, len(states), ending)
    followers = {number: fork(follow, folder, len(states) + 1, number, state) for number, state in enumerate(states, 1)}
    statuses = {}
    for number, state in enumerate(states, 1):
        wait_for(folder / f"attached-{number}")
        if state != "alive":
            statuses[number] = status_of(followers[number])
    (folder / "leader-may-end").touch()
    statuses[0] = status_of(leader)
    (folder / "leader-has-ended").touch()
    statuses |= {number: status_of(pid) for number, pid in followers.items() if number not in statuses}
    return [statuses[number] for number in sorted(statuses)], [leader, *followers.values()]


def feed_a_graph(folder, ending):
    node, source = dataflow.npu_model(lambda x: x + 1), dataflow.FlowData()
    dataflow.init({"device": "npu:0"})
    graph = dataflow.FlowGraph([node.fnode()(node.fnode()(source))])
    graph.feed({source: torch.ones(4)})
    assert graph.fetch()[0][0].tolist() == [3] * 4
    (folder / "pids").write_text(json.dumps(list(graph.process_ids().values())))
    end(ending)
    return graph


def run_graph(folder, ending):
    status = status_of(fork(feed_a_graph, folder, ending))
    return [status], json.loads((folder / "pids").read_text())


def leftovers(folder, pids):
    files = [*folder.glob("ascendbench-*"), *(path for pid in pids for path in Path("/dev/shm").glob(f"torch_{pid}_*"))]
    everyone = psutil.process_iter(["environ", "cmdline"])
    # Only a process that a fork started has this variable in the environment that the system shows.
    processes = [each.info["cmdline"] for each in everyone if (each.info["environ"] or {}).get("TMPDIR") == str(folder)]
    return [*map(str, files), *processes]


results = {}
for case in sys.argv[2:]:
    ending, _, states = case.partition(":")
    folder = Path(tempfile.mkdtemp(dir=sys.argv[1]))
    os.environ["TMPDIR"] = tempfile.tempdir = str(folder)
    if states == "graph":
        statuses, pids = run_graph(folder, ending)
    else:
        statuses, pids = run_sharing(folder, ending, states.split(",") if states else [])
    limit = time.monotonic() + 20
    while leftovers(folder, pids) and time.monotonic() < limit:
        time.sleep(0.05)
    results[case] = {"statuses": statuses, "left": leftovers(folder, pids)}
print(json.dumps(results))
