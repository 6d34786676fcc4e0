"""The emulator through the real binding, with no torch."""

import json
import textwrap

import pytest
from product import emulated

PRELUDE = """
from ctypes import *
from ascendbench.cann import Cann, CannError
from ascendbench.runtime.latch import Latch
cann = Cann()
cann.aclInit(None)

def status(call, *arguments):
    try:
        call(*arguments)
    except CannError as error:
        return error.code
    return 0

def new(call, *arguments):
    handle = c_void_p()
    call(byref(handle), *arguments)
    return handle.value
"""


def run(code, *options, **environment):
    return emulated(PRELUDE + textwrap.dedent(code), *options, **environment).split()


@pytest.mark.parametrize("version", ["8.2.RC1", "9.0.0"])
def test_an_error_has_the_call_the_name_and_the_recent_message(version):
    code = """
    try:
        cann.aclrtSetDevice(7)
    except CannError as error:
        print(cann.install.version, error, cann.aclGetRecentErrMsg())
    """
    assert " ".join(run(code, f"--emulator-cann={version}")) == (
        f"{version} aclrtSetDevice failed with 107001 (ACL_ERROR_RT_INVALID_DEVICEID): "
        "emulator: device 7 is outside 0 to 1 None"
    )


@pytest.mark.parametrize(
    ("visible", "ids"),
    [
        *[("1,2,3", [1, 2, 3]), ("1, 2,3", [1]), ("1,x,3", [1]), ("1,3,8", [1, 3])],
        *[(bad, None) for bad in ("3,1", "1,1", "", "8", "-1", "all")],
    ],
)
def test_inventory_follows_the_visible_devices(visible, ids):
    code = """
    import json
    from ascendbench.cann import Cann
    from ascendbench.errors import StackError
    from ascendbench.runtime.inventory import take_inventory
    try:
        print(json.dumps([[card.id, card.index, card.serial] for card in take_inventory(Cann()).cards]))
    except StackError as error:
        print(json.dumps(str(error)))
    """
    answer = json.loads(emulated(code, "--emulator-devices=8", ASCEND_RT_VISIBLE_DEVICES=visible))
    if ids is None:
        assert "207004" in answer
        assert f"ASCEND_RT_VISIBLE_DEVICES is {visible!r}" in answer
    else:
        assert answer == [[id, index, f"EMULATED-000{id}"] for index, id in enumerate(ids)]


def test_memory_rules():
    code = """
    print(status(cann.aclrtMalloc, byref(c_void_p()), 64, 0))
    cann.aclrtSetDevice(0)
    block, host = new(cann.aclrtMalloc, 64, 0), create_string_buffer(4096)
    print(status(cann.aclrtMalloc, byref(c_void_p()), 1 << 40, 0))
    print(status(cann.aclrtMemcpy, block, 64, host, 65, 1))
    print(status(cann.aclrtMemcpy, block, 4096, host, 4096, 1))
    print(status(cann.aclrtMemcpyAsync, host, 64, block, 64, 1, None))
    print(status(cann.aclrtFreeHost, block), status(cann.aclrtFree, block), status(cann.aclrtFree, block))
    """
    assert run(code) == ["107002", "207001", "107000", "107000", "107000", "107000", "0", "107000"]


def test_contexts_are_per_thread_and_own_their_streams():
    code = """
    import threading
    cann.aclrtSetDevice(0)
    stream = new(cann.aclrtCreateStream)
    thread = threading.Thread(target=lambda: print(status(cann.aclrtSynchronizeStream, stream)))
    thread.start(); thread.join()
    cann.aclrtSetDevice(1)
    print(status(cann.aclrtSynchronizeStream, stream))
    cann.aclrtSetDevice(0)
    cann.aclrtDestroyStream(stream)
    print(status(cann.aclrtSynchronizeStream, stream))
    """
    assert run(code) == ["107002", "107003", "107017"]


def test_a_latch_holds_a_stream_again_and_again():
    code = """
    cann.aclrtSetDevice(0)
    stream, host = new(cann.aclrtCreateStream), new(cann.aclrtMallocHost, 1)
    with Latch(cann) as latch:
        for value in (1, 2):
            latch.hold(stream)
            cann.aclrtMemsetAsync(host, 1, value, 1, stream)
            print(status(cann.aclrtSynchronizeStreamWithTimeout, stream, 50), string_at(host, 1)[0])
            latch.release()
            cann.aclrtSynchronizeStream(stream)
            print(string_at(host, 1)[0])
    latch.close()
    """
    assert run(code) == ["507046", "0", "1", "507046", "1", "2"]


def test_events_time_a_copy_on_the_modelled_clock():
    code = """
    cann.aclrtSetDevice(0)
    start, end, ms = new(cann.aclrtCreateEvent), new(cann.aclrtCreateEvent), c_float()
    print(status(cann.aclrtEventElapsedTime, byref(ms), start, end))
    host, block = new(cann.aclrtMallocHost, 10**6), new(cann.aclrtMalloc, 10**6, 0)
    cann.aclrtRecordEvent(start, None)
    cann.aclrtMemcpyAsync(block, 10**6, host, 10**6, 1, None)
    cann.aclrtRecordEvent(end, None)
    cann.aclrtSynchronizeEvent(end)
    cann.aclrtEventElapsedTime(byref(ms), start, end)
    print(round(ms.value, 4))
    """
    assert run(code, "--emulator-clock=h2d=2,launch=100") == ["507000", "0.6"]
    assert run(code, "--emulator-clock=h2d=2,launch=100", "--fault=slow-copy@0=4") == ["507000", "2.1"]


def test_a_lost_device_stays_lost_for_other_processes():
    code = """
    import subprocess, sys
    cann.aclrtSetDevice(1)
    block = new(cann.aclrtMalloc, 64, 0)
    print(*(status(cann.aclrtMemset, block, 64, 0, 64) for _ in range(3)), flush=True)
    for id in (0, 1):
        child = f"from ascendbench.cann import Cann; Cann().aclrtSetDevice({id})"
        print(subprocess.run([sys.executable, "-c", child], capture_output=True).returncode)
    """
    assert run(code, "--fault=lost@1=2") == ["0", "507010", "507010", "0", "1"]
