"""Several torchrun agents on this machine, each with an emulated server of two cards."""

import socket
import sys

from product import Run, wait_until


def run_on_hosts(folder, words, options_of_hosts, keyword="", **environment):
    """Gives the first host's run. Host N has the ranks 2N and 2N + 1."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    runs = []
    for node, options in enumerate(options_of_hosts):
        launcher = [sys.executable, "-m", "torch.distributed.run", f"--nnodes={len(options_of_hosts)}"]
        launcher += [f"--node-rank={node}", "--master-addr=127.0.0.1", f"--master-port={port}", "-m", "ascendbench"]
        (home := folder / str(node)).mkdir()
        variables = {"TORCH_DEVICE_BACKEND_AUTOLOAD": "0", "PYTEST_ADDOPTS": f"-k '{keyword}'", **environment}
        own = [*words, "--target=emulator", "--emulator-clock=modelled", *options]
        runs.append(Run(home, *own, launcher=[*launcher, "run"], **variables))
    try:
        for run in runs:
            run.process.wait(1500)
            wait_until(lambda run=run: not run.processes(), 20)
    finally:
        for run in runs:
            run.process.terminate()
    assert {run.process.returncode for run in runs} == {int(runs[0].report["verdict"] == "fail")}, runs[0].text
    return runs[0]
