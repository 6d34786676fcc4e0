"""Sharing and dataflow between real processes, on devices and on the host."""

import pytest
from product import CHECKS, Run, emulated

ON_THE_HOST = "layouts or differences or ties or without_tensors or last_consumer or reused_buffer or level_2"
"""The checks whose code takes another path on the host than on a device."""


def test_the_library_on_a_device(tmp_path):
    """One run holds all the checks of the library that need torch_npu, since starting that takes longest."""
    files = [CHECKS / f"test_{name}.py" for name in ("sharing", "dataflow", "inference", "leaks")]
    run = Run(tmp_path, *files, "--emulator-devices=1").wait(0)
    assert [check["outcome"] for check in run.checks()] == ["passed"] * 24


@pytest.mark.parametrize(
    ("selection", "count"),
    [(ON_THE_HOST, 7), pytest.param(f"not ({ON_THE_HOST})", 12, marks=pytest.mark.acceptance)],
    ids=["own paths", "others"],
)
def test_the_library_on_the_host(tmp_path, selection, count):
    files = CHECKS / "test_sharing.py", CHECKS / "test_dataflow.py"
    run = Run(tmp_path, *files, "--target=cpu", pytest_args=["-k", selection]).wait(0)
    assert [check["outcome"] for check in run.checks()] == ["passed"] * count


@pytest.mark.acceptance
def test_a_stale_share_fails_on_its_device_only(tmp_path):
    selection = ["-k", "same_memory or direct_calls"]
    run = Run(tmp_path, "sharing", "dataflow", "--fault=stale-share@1", pytest_args=selection).wait(1)
    assert (run.outcomes([0]), run.outcomes([1])) == (["passed"] * 2, ["failed"] * 2)
    assert run.verdicts == {0: "pass", 1: "fail"}


@pytest.mark.acceptance
def test_nodes_on_other_devices():
    code = """
    import os, torch
    from ascendbench import dataflow as df

    @df.npu_model(visible_device_enable=True)
    def alone(x):
        return x * 10 + int(os.environ["ASCEND_RT_VISIBLE_DEVICES"]) + df.get_running_device_id()

    @df.npu_model
    def placed(x):
        return x * 10 + x.device.index

    df.init({"ge.exec.deviceId": "2"})
    source = df.FlowData()
    graph = df.FlowGraph([placed.fnode().set_device(1)(alone.fnode()(source))])
    graph.feed({source: torch.tensor(5)})
    print(graph.fetch())
    """
    assert emulated(code, "--emulator-devices=3") == "([tensor(521)], 0)\n"


@pytest.mark.acceptance
def test_a_graph_names_an_npu_before_torch_npu_is_imported():
    code = """
    import sys, torch
    from ascendbench import dataflow as df

    @df.npu_model
    def where(x):
        return x + (x.device.type == "npu")

    assert "torch_npu" not in sys.modules
    df.init({"device": "npu:0"})
    source = df.FlowData()
    with df.FlowGraph([where.fnode()(source)]) as graph:
        graph.feed({source: torch.tensor(5)})
        print(graph.fetch())
    """
    assert emulated(code, TORCH_DEVICE_BACKEND_AUTOLOAD="0") == "([tensor(6)], 0)\n"
