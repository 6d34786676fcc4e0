import errno

import pytest

from ascendbench.cann import CannError
from ascendbench.errors import StackError
from ascendbench.harness.symptoms import is_device_error, symptom_of_error, symptom_of_exit


def wrapped(error):
    outer = RuntimeError("the stage failed")
    outer.__cause__ = error
    return outer


@pytest.mark.parametrize(
    ("error", "symptom", "is_from_the_device"),
    [
        (AssertionError("the log says: error code is 507010"), "wrong", False),
        (KeyError("key"), "raised", False),
        (RuntimeError("my job failed with 3 errors"), "raised", False),
        (CannError("aclrtSynchronizeStream", 507054), "device_fault", True),
        (RuntimeError("NPU function error: error code is 507035\nerror code is 507010"), "device_fault", True),
        (RuntimeError("NPU function error: error code is 507035"), "crashed", True),
        (CannError("aclrtSynchronizeStream", 507046), "hung", True),
        (CannError("aclrtMalloc", 107000), "call_failed", False),
        (CannError("aclrtMalloc", 207001), "out_of_device_memory", False),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), "crashed", True),
        (RuntimeError("CUDA error: uncorrectable ECC error encountered"), "device_fault", True),
        (RuntimeError("CUDA error: out of memory"), "out_of_device_memory", False),
        (MemoryError(), "host_fault", False),
        (wrapped(OSError(errno.ENOSPC, "")), "host_fault", False),
        (StackError("No atc.", "Install it."), "unusable_stack", False),
    ],
)
def test_the_symptom_of_an_error(error, symptom, is_from_the_device):
    assert (symptom_of_error(error), is_device_error(error)) == (symptom, is_from_the_device)


def test_the_symptom_of_a_process_that_ended():
    symptoms = ["raised", "raised", "host_fault", "host_fault", "crashed", "crashed", "hung"]
    assert [symptom_of_exit(status) for status in (0, 3, -9, -15, -6, -11, None)] == symptoms
