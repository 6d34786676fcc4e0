"""The binding's tables against the vendor's headers, as recorded in abi.json."""

import ctypes
import json
import re

import pytest
from product import ROOT

from ascendbench.cann import structs
from ascendbench.cann.prototypes import ctype, prototypes
from ascendbench.cann.socs import SOCS, family_of
from ascendbench.cann.status import status_name
from ascendbench.dtypes.table import DTYPES

ABI = json.loads((ROOT / "tests/data/abi.json").read_text())
CONSTANTS = {**ABI["constants"], **ABI["error_codes"]}
for enum in ABI["enums"].values():
    CONSTANTS.update(enum["values"])

# Absent from abi.json; read in hicann/driver (dcmi_interface_api.h) and hicann/runtime (rt_error_codes.h).
EXTRA_FUNCTIONS = {"dcmi_get_device_elabel_info", "dcmiv2_get_device_elabel_info", "dcmiv2_get_device_proc_mem_info"}
CONSTANTS.update(ACL_ERROR_RT_STREAM_CAPTURED=107027, ACL_ERROR_RT_STREAM_NOT_CAPTURED=107029)


def test_every_prototype_is_declared_as_in_the_headers():
    assert set(prototypes()) == set(ABI["functions"]) | EXTRA_FUNCTIONS
    for name, function in ABI["functions"].items():
        ours = prototypes()[name]
        signature = f"{ours.result.replace('status', 'i32')}({','.join(ours.arguments)})"
        assert (ours.library, signature, ours.in_8_1) == (function["lib"], function["abi"], function["in_8_1"]), name
        is_status = function["ret"] in ("aclError", "rtError_t", "HcclResult") or function["lib"] == "dcmi"
        assert (ours.result == "status") == is_status, name


def test_every_type_has_the_width_that_its_name_says():
    for name in {name for each in prototypes().values() for name in (each.result, *each.arguments)} - {"void"}:
        bits = 64 if name.endswith("*") or name == "ptr" else 32 if name == "status" else int(name[1:])
        assert ctypes.sizeof(ctype(name)) * 8 == bits, name


def test_every_status_has_its_name():
    for name, code in ABI["error_codes"].items():
        call = {"DCMI": "dcmi_init", "HCCL": "HcclSend", "ACL": "aclInit"}[name.partition("_")[0]]
        assert not code or status_name(code, call) == name
    assert status_name(4, "aclInit") == "unknown status"


@pytest.mark.parametrize("name", ["aclCANNPackageVersion", "dcmi_pcie_info_all", "dcmi_proc_mem_info"])
def test_struct_layout(name):
    struct, layout = getattr(structs, name), ABI["structs"][name]
    fields = [[field, getattr(struct, field).offset, getattr(struct, field).size] for field, _ in struct._fields_]
    assert fields == [[field, offset, size] for field, _, offset, size in layout["fields"]]
    assert ctypes.sizeof(struct) == layout["size"]


def test_constants_in_python_and_in_c():
    ours = [(name, value) for name, value in vars(structs).items() if name.isupper()]
    for source in (ROOT / "ascendbench/emulator/csrc").iterdir():
        ours += [
            (name, int(value)) for name, value in re.findall(r"\b((?:ACL|DCMI)_\w+) = (-?\d+)", source.read_text())
        ]
    assert len(ours) > 25
    assert [(name, value) for name, value in ours if CONSTANTS[name] != value] == []


def test_acl_dtype_codes():
    renamed = {"float32": "FLOAT", "float64": "DOUBLE", "bfloat16": "BF16"}
    for dtype in DTYPES:
        assert dtype.acl == CONSTANTS[f"ACL_{renamed.get(dtype.name, dtype.name.upper())}"]


def test_soc_families():
    expected = {
        "910B": "910A",
        "910ProB": "910A",
        "910B4-1": "A2",
        "910_9362": "A3",
        "950PR_9599": "950",
        "960": "unknown",
    }
    assert {name: family_of(f"Ascend{name}").name for name in expected} == expected
    assert "unknown" not in {family_of(name).name for name in SOCS}
