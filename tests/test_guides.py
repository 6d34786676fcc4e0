"""The guides' commands, on the emulator, with a few checks and short times."""

import os
import re
import socket
import sys

import pytest
import torch
from product import ASCENDBENCH, ROOT, command

from ascendbench.inference import export_onnx

GUIDES = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", (ROOT / "docs/guides.md").read_text()))
FEW = "(test_host_to_device and 4KiB) or burn or tanh or your or address or overflow_mode"


@pytest.mark.acceptance
@pytest.mark.parametrize("title", GUIDES)
def test_guide(tmp_path, title):
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", GUIDES[title])).replace("standard", "quick").replace("2h", "2s")
    export_onnx(torch.nn.Linear(4, 4), {"x": torch.ones(1, 4)}, tmp_path / "model.onnx")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        variables = {"CARDS": "2", "HOSTS": "1", "NODE": "0", "PET_MASTER_PORT": str(listener.getsockname()[1])}
    variables |= {"FIRST_HOST": "127.0.0.1", "PATH": f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"}
    words = [*ASCENDBENCH, "emulate", "--emulator-clock=modelled", "--", "bash", "-ec", script]
    done = command(*words, cwd=tmp_path, PYTEST_ADDOPTS=f"-k '{FEW}'", **variables)
    assert (done.returncode, "EMULATED" in done.stdout) == (0, True), done.stdout + done.stderr


def test_every_link_of_the_manual_leads_somewhere():
    broken = []
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / file if file else page
            titles = re.findall(r"(?m)^#+ (.*)", target.read_text()) if anchor and target.exists() else []
            if not target.exists() or (
                anchor and anchor not in [re.sub(r"[^\w -]", "", x).lower().replace(" ", "-") for x in titles]
            ):
                broken.append((page.name, file, anchor))
    assert broken == []
