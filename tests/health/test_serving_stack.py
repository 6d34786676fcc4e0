"""`doctor` on the packages above torch_npu, and on the host's settings."""

import base64
import hashlib
import importlib
import importlib.machinery
import json
import re
import subprocess

import pytest
from fake_torch import TORCH, TORCH_NPU
from product import ASCENDBENCH, command, write

from ascendbench.health.doctor.host import judge_host, judge_log_level, read_host_settings
from ascendbench.health.doctor.packages import examine_packages, installed_packages, nnal_version
from ascendbench.health.doctor.versions import judge_versions, load_tables
from ascendbench.health.findings import Finding

SOUND = {
    "vllm-ascend": "0.23.0",
    "vllm": "0.23.0+empty",
    "torch": "2.10.0+cpu",
    "torch_npu": "2.10.0.post4",
    "cann": "9.1.0",
    "driver": "25.5.1",
    "triton-ascend": "3.2.2",
}
NNAL = {"ATB_HOME_PATH": "/nnal/atb/latest/atb/cxx_abi_1"}
OPERATORS = f"vllm_ascend/vllm_ascend_C{importlib.machinery.EXTENSION_SUFFIXES[0]}"
VLLM_ASCEND = {
    "vllm_ascend/__init__.py": "",
    "vllm_ascend/_build_info.py": "__device_type__ = 'A2'",
    OPERATORS: "",
    "vllm_ascend/_cann_ops_custom/vendors/custom/op_api/lib/libcust_opapi.so": "",
}


def install(site, name, version, files=()):
    """Writes a package as pip would."""
    record, information = "", site / f"{name.replace('-', '_')}-{version}.dist-info"
    for path, text in dict(files).items():
        data = write(site / path, text).read_bytes()
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).decode().rstrip("=")
        record += f"{path},sha256={digest},{len(data)}\n"
    write(information / "METADATA", f"Name: {name}\nVersion: {version}\n")
    if record:
        write(information / "RECORD", record)
    return information


def summary(results):
    return [(each.name, each.severity) if isinstance(each, Finding) else "note" for each in results]


@pytest.fixture
def site(tmp_path, monkeypatch):
    (tmp_path / "site").mkdir()
    monkeypatch.syspath_prepend(tmp_path / "site")
    monkeypatch.chdir(tmp_path)
    return tmp_path / "site"


def examined(site, name, socs=("Ascend910B3",), environ=NNAL, **more):
    importlib.invalidate_caches()
    results = examine_packages({**installed_packages(), **more}, socs, environ, False, site.parent)
    return [each for each in results if isinstance(each, Finding) and each.name == name]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"cann": "9.3.0", "driver": "26.0.RC1", "triton-ascend": "3.5.0"}, []),
        ({"vllm": "0.22.1"}, [("vllm-ascend and vllm", "error")]),
        ({"torch": "2.9.0"}, [("vllm-ascend and torch", "error")]),
        ({"cann": "8.5.0"}, [("vllm-ascend and cann", "error"), ("torch_npu and cann", "warning")]),
        ({"triton-ascend": "3.2.1"}, [("vllm-ascend and triton-ascend", "warning")]),
        ({"vllm-ascend": None, "triton-ascend": "3.2.0"}, [("old triton-ascend", "warning")]),
        ({"vllm": "0.25.1"}, [("vllm-ascend and vllm", "error")]),
        ({"driver": "25.5.0"}, [("old driver", "warning")]),
        ({"driver": "23.0.rc3"}, [("old driver", "warning")]),
        ({"driver": None, "cann": "unknown"}, []),
        ({"vllm": "0.99.0"}, ["note"]),
        ({"vllm": "0.1.dev1+g1234567"}, ["note"]),
        ({"vllm-ascend": "0.99.0", "vllm": "0.11.0"}, ["note"]),
        ({"vllm-ascend": "not a version"}, ["note"]),
        ({"mindspeed": "0.12.1", "megatron-core": "0.8.0"}, [("mindspeed and megatron-core", "error")]),
        ({"verl": "0.7.0", "vllm-ascend": None, "torch": "2.6.0"}, [("verl and torch", "warning")]),
        ({"sglang": "0.5.8", "vllm-ascend": None, "torch_npu": None, "cann": "8.2.RC1"}, [("old cann", "warning")]),
    ],
    ids=str,
)
def test_versions(change, expected):
    results = judge_versions({**SOUND, **change})
    assert summary(each for each in results if not str(each).startswith("triton-ascend 3.")) == expected


def test_every_row_fits_itself():
    for table in load_tables().releases:
        for release, row in table.rows.items():
            results = judge_versions({table.package: release, **dict(zip(table.columns, row, strict=True))})
            assert [each for each in results if isinstance(each, Finding) and table.package in each.name] == []


@pytest.mark.parametrize(("last", "errors"), [("triton", 1), ("triton-ascend", 0)])
def test_triton_beside_triton_ascend_is_wrong_only_if_it_wrote_last(site, last, errors):
    for name in sorted(["triton", "triton-ascend"], key=last.__eq__):
        install(site, name, "3.2.0", {"triton/__init__.py": f"# {name}"})
    assert len(examined(site, "two owners")) == errors


@pytest.mark.parametrize(
    ("built", "soc", "errors"),
    [
        ("__device_type__ = 'A2'", "Ascend910B3", 0),
        ("__device_type__ = 'A2'", "Ascend910_9382", 1),
        ("__device_type__ = '_310P'", "Ascend310P3", 0),
        ("__device_type__ = 'A5'", "Ascend950PR", 0),
        ("__device_type__ = 'A3'", "Ascend999", 0),
        ("__soc_version__ = 'ASCEND910B1'", "Ascend910_9382", 0),
        ("__soc_version__ = 'ASCEND910B1'", "Ascend310P3", 1),
    ],
)
def test_a_wheel_for_another_soc(site, built, soc, errors):
    install(site, "vllm-ascend", "0.23.0", {**VLLM_ASCEND, "vllm_ascend/_build_info.py": built})
    assert len(examined(site, "other SoC", [soc] * 16)) == errors


def test_custom_operators_that_are_missing(site):
    install(site, "vllm-ascend", "0.23.0", VLLM_ASCEND)
    assert examined(site, "custom operators") == []
    next(site.rglob("libcust_opapi.so")).unlink()
    assert [each.severity for each in examined(site, "custom operators")] == ["error"]


def test_a_checkout_is_hidden_by_the_folder_that_holds_it(site, tmp_path, monkeypatch):
    link = {"url": (tmp_path / "vllm").as_uri(), "dir_info": {"editable": True}}
    write(install(site, "vllm", "0.23.0") / "direct_url.json", json.dumps(link))
    write(tmp_path / "vllm/vllm/__init__.py", "")
    (tmp_path / "torch").mkdir()  # without __init__.py, it hides no package that is in site-packages
    (found,) = examined(site, "hidden package")
    assert found.message.startswith(f"{tmp_path}/vllm hides")
    monkeypatch.chdir(tmp_path / "vllm")
    assert examined(site, "hidden package") == []


def test_nnal(site, tmp_path):
    assert examined(site, "nnal", environ={}) == []
    install(site, "vllm-ascend", "0.23.0", VLLM_ASCEND)
    assert examined(site, "nnal", **{"C++11 ABI": "1"}) == []
    assert "--cxx_abi=0" in examined(site, "nnal", **{"C++11 ABI": "0"})[0].fix
    write(tmp_path / "atb/version.info", "    Ascend-cann-atb : 8.2.RC1\n    Platform : aarch64\n")
    (home := tmp_path / "atb/atb/cxx_abi_1").mkdir(parents=True)
    (found,) = examined(site, "nnal", cann="8.5.0", nnal=nnal_version({"ATB_HOME_PATH": str(home)}))
    assert "NNAL is 8.2.RC1" in found.message


def test_a_containers_mounts(site, tmp_path):
    install(site, "sglang", "0.5.8")
    assert examined(site, "mounts") == []
    for name in (".dockerenv", "etc/ascend_install.info", "usr/local/Ascend/driver/version.info", "etc/hccn.conf/a"):
        write(tmp_path / name, "")
    assert [each.fix for each in examined(site, "mounts")] == [
        "Start the container with -v /etc/hccn.conf:/etc/hccn.conf."
    ]


HOST = {  # each file, when it is right and when it is wrong
    "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor": ("performance", "powersave", "governor"),
    "sys/kernel/mm/transparent_hugepage/enabled": ("[always] never", "always [never]", "huge pages"),
    "proc/sys/kernel/numa_balancing": ("0", "1", "NUMA balancing"),
    "proc/sys/vm/swappiness": ("0", "60", "swap"),
    "sys/fs/cgroup/cpu.max": ("max 100000", "850000 100000", "CPU limit"),
}


@pytest.mark.parametrize("wrong", [None, *HOST])
def test_each_setting_of_the_host(tmp_path, wrong):
    write(tmp_path / "proc/meminfo", "SwapTotal:  1024 kB")
    write(tmp_path / "sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", "performance")
    for name, values in HOST.items():
        write(tmp_path / name, values[name == wrong])
    findings = judge_host(read_host_settings({}, tmp_path), 8, False)
    assert summary(findings) == ([(HOST[wrong][2], "warning")] if wrong else [])


def test_a_setting_is_judged_only_where_it_is_known_and_matters(tmp_path):
    settings = {**read_host_settings({"ASCEND_GLOBAL_LOG_LEVEL": "0"}, tmp_path), "locked memory": "64 KiB"}
    assert summary(judge_host(settings, 8, False)) == []
    assert summary(judge_host(settings, 8, True)) == [("locked memory", "warning")]
    assert summary(judge_log_level(settings)) == [("log level", "warning")]


def doctor(site, driver="25.5.0"):
    write(site / "torch.py", TORCH)
    write(site / "torch_npu.py", TORCH_NPU)
    script = f'ASCENDBENCH_EMULATOR=$(echo "$ASCENDBENCH_EMULATOR" | sed "s/driver=[0-9.]*/driver={driver}/") "$@"'
    inside = ["sh", "-c", script, "sh", *ASCENDBENCH, "doctor", "--json"]
    done = command(*ASCENDBENCH, "emulate", "--", *inside, PYTHONPATH=str(site), cwd=site.parent)
    return {each["name"]: each["message"] for each in json.loads(done.stdout)["findings"]}


@pytest.mark.slow
def test_four_broken_stacks_at_once(site, tmp_path):
    for name, version in {"triton": "3.5.0", "triton_ascend": "3.2.0", "vllm_ascend": "0.11.0"}.items():
        install(site, name, version)
    write(tmp_path / "verl/__init__.py", "")
    install(site, "verl", "0.7.0", {"verl/__init__.py": ""})
    assert {"two owners", "nnal", "hidden package", "old driver"} <= set(doctor(site, driver="24.1.0"))


@pytest.mark.slow
def test_custom_operators_that_do_not_load(site):
    install(site, "vllm-ascend", "0.99.0", VLLM_ASCEND)
    code = "int _ZN3c103NewEv(); int f() { return _ZN3c103NewEv(); }"
    subprocess.run(["cc", "-shared", "-fPIC", "-xc", "-", "-o", site / OPERATORS], input=code, text=True, check=True)
    assert re.search("operators fails.*undefined symbol: _ZN3c103NewEv", doctor(site)["custom operators"])
