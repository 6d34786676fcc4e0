import json
import os
import sys

import pytest
from product import ASCENDBENCH, ROOT, command, emulated, write

from ascendbench.emulator.build import build
from ascendbench.health import Reading, Sensors, judge_reading
from ascendbench.health.environment import examine_environment, judge_visible_devices
from ascendbench.health.sensors import add_pcie_link


def doctor(*options, **environment):
    done = command(*ASCENDBENCH, "doctor", "--json", *options, **environment)
    answer = json.loads(done.stdout)
    errors = [each for each in answer["findings"] if each["severity"] == "error"]
    assert done.returncode == bool(errors)
    return answer, " ".join(f"{each['cause']}: {each['message']} {each['fix']}" for each in errors)


def test_a_sound_machine_with_a_card_missing():
    answer, errors = doctor("--fault=missing@1", "--emulator-devices=4", ASCEND_RT_VISIBLE_DEVICES="1,2")
    ids = [[each[key] for key in ("id", "card", "physical_id", "logic_id", "index")] for each in answer["devices"]]
    assert ids == [[0, 100, 0, 0, None], [1, 101, None, None, None], [2, 102, 2, 1, 0], [3, 103, 3, 2, 1]]
    assert (len(answer["findings"]), errors.startswith("hardware: Device 1 is listed")) == (1, True)
    assert (answer["stack"]["driver"], answer["stack"]["C++11 ABI"] in "01") == ("25.5.0", True)


FAKE_TORCH = "compiled_with_cxx11_abi = lambda: True\nfloat32 = None\nimport os\narange = lambda *_, **__: os.abort()"
NO_HOOK = "import sys, types; sys.modules['ascendbench.emulator.operators'] = types.SimpleNamespace(install=int)"


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({"torch.py": "import time; time.sleep(600)"}, "Importing torch has not ended after 6 s"),
        ({"torch_npu.py": "raise ImportError('undefined symbol: _ZN3atb')"}, "torch_npu fails: ImportError: undefined"),
        ({"torch_npu.py": NO_HOOK}, "Running an operator ends the process, which was killed by signal 6"),
        ({"tbe.py": "import decorator_"}, "Install decorator_ with pip"),
        ({"tbe.py": "import numpy; numpy.float_"}, "pip install 'numpy<2'"),
        ({"torch_npu-2.6.0.dist-info/METADATA": "Name: torch_npu\nVersion: 2.6.0"}, "does not fit torch_npu 2.6.0"),
        (
            {"torch-2.13.0.dist-info/METADATA": "Name: torch\nVersion: 2.13.0", "torch/version.py": "cuda: str = '13'"},
            "is a CUDA build",
        ),
    ],
)
def test_a_broken_stack_is_the_environments_fault(tmp_path, files, words):
    for name, text in {"torch.py": FAKE_TORCH, **files}.items():
        write(tmp_path / name, text)
    answer, errors = doctor("--deadline=6" if "6 s" in words else "--deadline=60", PYTHONPATH=str(tmp_path))
    assert (words in errors, "hardware" in errors) == (True, False), errors
    assert "6 s" in words or len(answer["devices"]) == 2


def test_a_library_that_does_not_load_is_named_with_the_script(tmp_path):
    (tmp_path / "lib64").mkdir()
    os.symlink(build("8.5.0") / "lib64/libascendcl.so", tmp_path / "lib64/libascendcl.so")
    write(tmp_path / "torch.py", "raise ImportError")
    variables = {"ASCEND_HOME_PATH": str(tmp_path), "LD_LIBRARY_PATH": str(tmp_path / "lib64")}
    _, errors = doctor(**variables, PYTHONPATH=str(tmp_path))
    assert ("libhccl.so does not load" in errors, f"`source {tmp_path}/set_env.sh`" in errors) == (True, True)


def test_files_and_variables(tmp_path, monkeypatch):
    cann = "usr/local/Ascend/cann"
    for name in (
        "dev/davinci3",
        "dev/davinci_manager",
        f"{cann}/lib64/libacl_rt.so",
        f"{cann}/devlib/libascend_hal.so",
    ):
        write(tmp_path / name, "")
    write(tmp_path / "sys/fs/cgroup/memory.max", f"{1 << 30}\n")
    write(tmp_path / "site/acl-0.1.dist-info/METADATA", "Name: acl\nVersion: 0.1")
    monkeypatch.syspath_prepend(tmp_path / "site")
    findings = examine_environment({"LD_LIBRARY_PATH": f"{tmp_path / cann}/devlib"}, 1, False, tmp_path)
    assert [each.name for each in findings] == ["device nodes", "driver", "cann", "stub", "acl", "memory limit"]
    assert ("/dev/devmm_svm" in findings[0].message, f"source {tmp_path / cann}" in findings[2].fix) == (True, True)


@pytest.mark.parametrize("value", ["1,2,3", "1, 2,3", "1,x,3", "1,3,8", "3,1", "1,1", "", "8", "-1", "all"])
def test_what_is_said_of_the_visible_devices_is_what_a_process_sees(value):
    code = "from ascendbench.cann import Cann; import ctypes\n"
    code += "Cann().unchecked('aclrtGetDeviceCount')(ctypes.byref(n := ctypes.c_uint32())); print(n.value)"
    count = int(emulated(code, "--emulator-devices=8", ASCEND_RT_VISIBLE_DEVICES=value))
    said = "".join(each.message for each in judge_visible_devices(value, 8))
    assert said.endswith({0: "sees no device.", 1: "sees only 1.", 2: "sees only 1,3.", 3: ""}[count])
    assert bool(said) == (count < 3)


@pytest.mark.parametrize("soc", ["Ascend910B3", "Ascend310P3"])
@pytest.mark.emulated(faults=("ecc@1", "overheat@1"))
def test_the_first_family_of_dcmi(soc):
    os.environ["ASCENDBENCH_EMULATOR"] += f" soc={soc} ddr={int('310' in soc)}"
    check_readings(soc)


@pytest.mark.emulated(faults=("ecc@1", "overheat@1"), dcmi="v2")
def test_the_second_family_of_dcmi():
    check_readings("Ascend910B3")


def check_readings(soc):
    good, bad = Sensors().read()
    assert (good.name, good.health, good.power, good.memory_total_mb, good.errors) == (soc[6:], "OK", 100, 8192, [])
    assert (judge_reading(good), set(good.unread)) == ([], {"pcie"})
    assert [(each.name, each.severity) for each in judge_reading(bad)] == [("ecc", "error"), ("temperature", "error")]


@pytest.mark.emulated(dcmi="none")
def test_npu_smi_stands_in(tmp_path):
    write(
        tmp_path / "npu-smi", f"#!{sys.executable}\nprint(open({str(ROOT / 'tests/data/npu-smi.txt')!r}).read())"
    ).chmod(0o755)
    os.environ["PATH"] = str(tmp_path)
    (reading,) = Sensors().read(1)
    assert (reading.health, "Another container" in reading.unread["ecc"]) == ("Alarm", True)


def test_a_narrow_pcie_link(tmp_path):
    for name, text in {"current_link_width": "4", "max_link_width": "16"}.items():
        write(tmp_path / "sys/bus/pci/devices/b" / name, text)
        write(tmp_path / "sys/bus/pci/devices/b" / name.replace("width", "speed"), "16.0 GT/s PCIe\n")
    add_pcie_link(reading := Reading(id=0, bus_id="b"), tmp_path)
    assert "16 GT/s x4, and can do 16 GT/s x16" in judge_reading(reading)[0].message
