"""The suites on other targets, SoCs and levels."""

import struct

import pytest
from kernels import binary
from product import Run, write


def reasons(run):
    return {check["message"] for check in run.checks() if check["outcome"] == "skipped"}


def test_cpu(tmp_path):
    few = "square or direct_calls or casts or land_on or test_layouts or same_memory or no_leak or within"
    run = Run(tmp_path, "--target=cpu", pytest_args=["-k", few]).wait(0)
    assert (run.report["emulated"], run.report["notice"], "EMULATED" in run.text) == (False, None, False)
    assert {check["suite"] for check in run.checks() if check["outcome"] == "passed"} == {
        "compute",
        "dataflow",
        "dtypes",
        "health",
        "mesh",
        "sharing",
        "inference",
        "transfer",
    }


def test_310p_skips_what_it_lacks_and_says_why(tmp_path):
    machine = ["--emulator-soc=310p3", "--emulator-cann=8.2.RC1", "--emulator-devices=1"]
    run = Run(tmp_path, *machine, pytest_args=["-k", "square or operators or bfloat16"]).wait(0)
    assert reasons(run) == {
        f"Ascend310P3 has no {x}" for x in ("bfloat16", "bfloat16 matrix product", "float32 matrix product")
    }
    assert run.check("test_square[int8]")["outcome"] == "passed"


def test_on_cann_8_1_the_checks_that_need_no_torch_run(tmp_path):
    run = Run(tmp_path, "runtime", "compute", "--emulator-cann=8.1.RC1", "--emulator-soc=310P3").wait(0)
    assert reasons(run) == {"torch_npu needs CANN 8.2 or later", "sharing memory between processes needs a newer CANN"}
    assert {check["suite"] for check in run.checks() if check["outcome"] == "passed"} == {"runtime"}


def test_kernels_from_the_config(tmp_path):
    (tmp_path / "k.o").write_bytes(binary())
    (tmp_path / "echoed.bin").write_bytes(struct.pack("<4d", 1.5, 0, 0, 0))
    (tmp_path / "near.bin").write_bytes(struct.pack("<4d", 1.501, 0, 0, 0))
    table = """[[kernel]]
    file = "k.o"
    function = "echo"
    soc = "{}"
    arguments = [{{ {} }}, {{ dtype = "float64", value = 1.5 }}, {{ dtype = "int64", value = 0 }},
        {{ dtype = "int64", value = 0 }}, {{ dtype = "int64", value = 0 }}, {{ scratch = 8 }},
        {{ control-address = true }}]
    """
    outputs = [
        'output = "echoed.bin"',
        'output = "near.bin"',
        'output = "near.bin", dtype = "float64", tolerance = 1e-3',
    ]
    tables = [table.format("ascend910b*", output) for output in outputs] + [table.format("Ascend310P3", outputs[0])]
    options = [
        "--config",
        write(tmp_path / "kernels.toml", "\n".join(tables)),
        "--emulator-cann=8.1.RC1",
        "--devices=0",
    ]
    run = Run(tmp_path, "runtime", *options, pytest_args=["-k", "test_kernel"]).wait(1)
    assert run.outcomes([0]) == ["passed", "failed", "passed", "skipped"]


@pytest.mark.acceptance
@pytest.mark.parametrize(
    "options",
    [
        "--target=cpu",
        "--emulator-soc=Ascend910_9391 --emulator-cann=9.0.0 --emulator-devices=4",
        "--emulator-soc=Ascend310P3 --emulator-cann=9.0.0",
        "--emulator-soc=Ascend910A --emulator-cann=8.2.RC1",
        "--emulator-devices=2 --level=standard --emulator-clock=modelled",
    ],
)
def test_whole_runs(tmp_path, options):
    run = Run(tmp_path, *options.split()).wait(0, timeout=3600)
    assert run.outcomes([0]).count("passed") > 30


@pytest.mark.acceptance
def test_full_searches_shapes(tmp_path):
    options = ["--level=full", "--emulator-devices=1", "--emulator-clock=modelled"]
    run = Run(tmp_path, "compute", *options, pytest_args=["-k", "search and bfloat16"]).wait(0)
    (metric,) = run.check("test_shape_search")["metrics"]
    assert metric["value"] == pytest.approx(3, rel=0.02)
