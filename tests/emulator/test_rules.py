"""The vendor's documented rules, each with its code, through the real binding and with no torch."""

import ctypes
import os
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from forking import on
from kernels import binary

from ascendbench.cann import Cann, CannError, MissingFunctionError
from ascendbench.cann.calls import Calls
from ascendbench.emulator import Inspector
from ascendbench.runtime.latch import Latch

pytestmark = pytest.mark.emulated
H2H, H2D, D2H, D2D = range(4)
MIB = 1 << 20


def started(device=0):
    acl = Calls(Cann())
    acl.aclInit(None)
    if device is not None:
        acl.aclrtSetDevice(device)
    return acl


def status(call, *arguments):
    try:
        call(*arguments)
    except CannError as error:
        return error.code
    return 0


def in_thread(function, *arguments):
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *arguments).result()


def read(acl, address, count):
    host = ctypes.create_string_buffer(count)
    acl.aclrtMemcpy(host, count, address, count, D2H)
    return host.raw


@pytest.mark.parametrize("version", [on(each, cann=each) for each in ("8.1.RC1", "8.2.RC1", "9.0.0")])
def test_an_error_has_the_call_the_name_and_the_recent_message(version):
    acl = started(None)
    with pytest.raises(CannError) as caught:
        acl.aclrtSetDevice(7)
    assert str(caught.value) == (
        "aclrtSetDevice failed with 107001 (ACL_ERROR_RT_INVALID_DEVICEID): emulator: device 7 is outside 0 to 1"
    )
    assert (acl.cann.install.version, acl.aclGetRecentErrMsg()) == (version, None)


@pytest.mark.parametrize("again", [on(0, cann="9.0.0"), on(500000, cann="8.1.RC1")])
def test_starting_and_ending(again):
    acl = started()
    stream = acl.aclrtCreateStream()
    assert [status(acl.aclInit, None), status(acl.aclFinalize), status(acl.aclFinalize)] == [100002, 0, 100037]
    assert status(acl.aclrtSynchronizeStream, stream) == 107002
    assert status(acl.aclInit, None) == again


@pytest.mark.emulated(cann="9.0.0")
def test_finalising_by_reference_counts_down():
    acl = started()
    status(acl.aclInit, None)
    assert [acl.aclFinalizeReference(), acl.aclrtGetDevice(), acl.aclFinalizeReference()] == [1, 0, 0]
    assert status(acl.aclrtGetDevice) == 107002
    assert [path.name for path in acl.cann.install.library_paths("acl_mdl")] == ["libacl_mdl.so", "libascendcl.so"]


@pytest.mark.emulated(cann="8.1.RC1")
def test_cann_8_1_has_one_library_and_fewer_functions():
    acl = started()
    assert [path.name for path in acl.cann.install.library_paths("acl_rt")] == ["libascendcl.so"]
    with pytest.raises(MissingFunctionError, match=r"aclrtGetDeviceInfo is missing.*8.1.RC1.*needs a newer CANN"):
        acl.aclrtGetDeviceInfo(0, 101)
    first, second = acl.aclrtMalloc(256, 0), acl.aclrtMalloc(256, 0)
    assert status(acl.aclrtMemcpyAsync, first + 1, 64, second, 64, D2D, 0) == 107008
    assert status(acl.aclrtMemcpy, first, 64, second, 0, D2D) == 107000


def test_a_device_is_counted_and_takes_its_objects_with_it():
    acl = started()
    acl.aclrtSetDevice(0)
    block, _, _ = acl.aclrtMalloc(64, 0), acl.aclrtCreateStream(), acl.aclrtCreateEvent()
    acl.aclrtResetDevice(0)
    assert status(acl.aclrtMemset, block, 64, 0, 64) == 0
    acl.aclrtResetDevice(0)
    assert Inspector().live_objects() == {}
    assert status(acl.aclrtResetDevice, 0) == 107002
    for _ in range(2):
        acl.aclrtSetDevice(0)
    assert status(acl.aclrtMemset, block, 64, 0, 64) == 107000
    acl.aclrtResetDeviceForce(0)
    assert status(acl.aclrtGetDevice) == 107002


def test_contexts_are_per_thread_and_own_their_streams():
    acl = started()
    default, stream = acl.aclrtGetCurrentContext(), acl.aclrtCreateStream()
    assert in_thread(status, acl.aclrtSynchronizeStream, stream) == 107002
    assert in_thread(lambda: (acl.aclrtSetDevice(0), acl.aclrtGetCurrentContext())[1]) == default
    for device in (0, 1):
        own = acl.aclrtCreateContext(device)
        assert (acl.aclrtGetCurrentContext(), acl.aclrtGetDevice()) == (own, device)
        assert [status(call, stream) for call in (acl.aclrtSynchronizeStream, acl.aclrtDestroyStream)] == [107003] * 2
    assert [status(acl.aclrtDestroyContext, each) for each in (default, own, own)] == [107000, 0, 107002]
    acl.aclrtSetCurrentContext(default)
    acl.aclrtDestroyStream(stream)
    assert status(acl.aclrtSynchronizeStream, stream) == 107017


def test_allocation():
    acl = started(None)
    assert status(acl.aclrtMalloc, 64, 0) == 107002
    acl.aclrtSetDevice(0)
    free, total = acl.aclrtGetMemInfo(1)
    block = acl.aclrtMalloc(33, 0)
    assert (block % 64, block % 128, free - acl.aclrtGetMemInfo(1)[0]) == (0, 64, 96)
    assert 0 not in read(acl, block, 33) + read(acl, acl.aclrtMalloc(1 << 30, 0) + 999 * MIB, 64)
    assert [status(acl.aclrtMalloc, *each) for each in [(0, 0), (64, 99), (total, 0)]] == [100000, 100000, 207001]
    assert (status(acl.aclrtMallocHost, 0), acl.aclrtGetMemInfo(0)) == (100000, (0, 0))
    frees = [(acl.aclrtFree, 0), (acl.aclrtFreeHost, block), (acl.aclrtFree, block + 64), *[(acl.aclrtFree, block)] * 2]
    assert [status(*each) for each in frees] == [100000, 107000, 107000, 0, 107000]
    assert status(read, acl, block, 1) == 107000


def test_memory_is_shared_out_among_processes():
    acl = started()
    acl.aclrtMalloc(5 << 30, 0)
    child = "from ascendbench.runtime import Runtime; Runtime().device(0).allocate(5 << 30)"
    assert "207001" in subprocess.run([sys.executable, "-c", child], capture_output=True, text=True).stderr


def test_copies():
    acl = started()
    block, pinned, host = acl.aclrtMalloc(64, 0), acl.aclrtMallocHost(64), ctypes.create_string_buffer(4096)
    copy, queue = acl.aclrtMemcpy, acl.aclrtMemcpyAsync
    assert status(copy, block, 64, host, 65, H2D) == 107000
    assert status(copy, block, 4096, host, 4096, H2D) == 107000
    assert status(copy, host, 64, pinned, 64, H2D) == 107000  # a host pointer given as a device pointer
    assert status(copy, block, 64, host, 64, 99) == 100000
    assert [status(copy, block, 64, host, count, H2H) for count in (0, 64)] == [0, 0]
    assert status(queue, host, 64, block, 64, H2D, 0) == 107000
    assert status(queue, pinned, 64, host, 64, H2H, 0) == 207000
    assert status(acl.aclrtMemset, host, 64, 0, 64) == 107000
    assert status(acl.rtMemcpy, block, 64, host, 0, H2D) == 107000


def test_work_is_queued_and_nothing_else_waits_for_it():
    acl = started()
    stream, block, pinned = acl.aclrtCreateStream(), acl.aclrtMalloc(1, 0), acl.aclrtMallocHost(1)
    acl.aclrtMemset(block, 1, 0, 1)
    with Latch(acl.cann) as latch:
        for value in (1, 2):
            latch.hold(stream)
            acl.aclrtMemsetAsync(block, 1, value, 1, stream)
            assert (read(acl, block, 1)[0], acl.aclrtStreamQuery(stream)) == (value - 1, 1)
            assert [status(acl.aclrtSynchronizeStreamWithTimeout, stream, ms) for ms in (0, 20)] == [107000, 507046]
            latch.release()
            acl.aclrtSynchronizeStream(stream)
            assert read(acl, block, 1)[0] == value

        latch.hold(stream)
        acl.aclrtMemcpyAsync(pinned, 1, block, 1, D2H, stream)
        acl.aclrtFree(block)
        latch.release()
        assert [status(acl.aclrtSynchronizeStream, stream) for _ in range(2)] == [507013, 0]
    latch.close()


def test_a_queued_fill_of_host_memory_overtakes_its_stream():
    acl = started()
    stream, pinned = acl.aclrtCreateStream(), acl.aclrtMallocHost(1)
    with Latch(acl.cann) as latch:
        latch.hold(stream)
        acl.aclrtMemsetAsync(pinned, 1, 5, 1, stream)
        seen = ctypes.string_at(pinned, 1)
        latch.release()
    assert seen == b"\5"


def test_a_missing_synchronise_reads_stale_data():
    acl = started()
    block, pinned = acl.aclrtMalloc(64 * MIB, 0), acl.aclrtMallocHost(64)
    for value in range(1, 9):
        acl.aclrtMemsetAsync(block, 64 * MIB, value, 64 * MIB, 0)
    acl.aclrtMemcpyAsync(pinned, 64, block, 64, D2H, 0)
    assert ctypes.string_at(pinned, 1) != b"\x08"
    pageable = ctypes.create_string_buffer(64)
    acl.aclrtMemcpyAsync(pageable, 64, block, 64, D2H, 0)  # returns after the copy
    assert (pageable.raw[0], ctypes.string_at(pinned, 1)[0]) == (8, 8)


def test_events():
    acl = started()
    stream, start, end = acl.aclrtCreateStream(), acl.aclrtCreateEvent(), acl.aclrtCreateEvent()
    untimed = acl.aclrtCreateEventWithFlag(8)
    assert status(acl.aclrtEventElapsedTime, start, end) == 507000
    assert (status(acl.aclrtStreamWaitEvent, stream, untimed), status(acl.aclrtResetEvent, end, 0)) == (107000, 207000)
    acl.aclrtRecordEvent(start, stream)
    with Latch(acl.cann) as latch:
        latch.hold(stream)
        acl.aclrtRecordEvent(end, stream)
        assert status(acl.aclrtEventElapsedTime, start, end) == 107006
        assert (status(acl.aclrtSynchronizeEventWithTimeout, end, 20), acl.aclrtQueryEventStatus(end)) == (507047, 0)
        assert status(acl.aclrtSynchronizeDeviceWithTimeout, 1) == 507046
        latch.release()
    acl.aclrtSynchronizeEvent(end)
    assert acl.aclrtEventElapsedTime(end, start) == -acl.aclrtEventElapsedTime(start, end) < 0


@pytest.mark.parametrize("ms", [on(0.6), on(2.1, faults=("slow-copy@0=4",))])
@pytest.mark.emulated(clock="h2d=2,launch=100")
def test_events_time_a_copy_on_the_modelled_clock(ms):
    acl = started()
    start, end = acl.aclrtCreateEvent(), acl.aclrtCreateEvent()
    host, block = acl.aclrtMallocHost(10**6), acl.aclrtMalloc(10**6, 0)
    acl.aclrtRecordEvent(start, 0)
    acl.aclrtMemcpyAsync(block, 10**6, host, 10**6, H2D, 0)
    acl.aclrtRecordEvent(end, 0)
    acl.aclrtSynchronizeEvent(end)
    assert acl.aclrtEventElapsedTime(start, end) == pytest.approx(ms)


@pytest.mark.parametrize(
    "expected",
    [
        on((8, 7, 0, 0, 1024, 1023, 207000), soc="Ascend310P3"),
        on((20, 40, 1, 1, 1984, 65536, 0), soc="Ascend910B3"),
        on((24, 48, 1, 1, 1984, 65536, 0), soc="Ascend910_9391"),
    ],
)
def test_profiles(expected):
    def exhaust(create, code):
        count = 0
        while not (refusal := status(create)):
            count += 1
        assert refusal == code
        return count

    acl = started()
    cores = [acl.aclGetDeviceCapability(0, kind) for kind in (0, 1)]
    limits = [1 + exhaust(acl.aclrtCreateStream, 207008), exhaust(acl.aclrtCreateEvent, 207007)]
    modes = [acl.aclGetCannAttribute(1), acl.aclrtGetDeviceSatMode()]
    assert (*cores, *modes, *limits, status(acl.aclrtSetOpWaitTimeout, 1)) == expected
    assert acl.aclrtGetMemInfo(1)[1] == 8 << 30


def test_peer_access():
    acl = started(1)
    theirs = acl.aclrtMalloc(64, 0)
    acl.aclrtSetDevice(0)
    copy = (acl.aclrtMemcpy, theirs, 64, acl.aclrtMalloc(64, 0), 64, D2D)
    assert (acl.aclrtDeviceCanAccessPeer(0, 1), status(acl.aclrtDeviceCanAccessPeer, 0, 0)) == (1, 100000)
    assert [status(*copy), status(acl.aclrtDeviceEnablePeerAccess, 1, 1)] == [107000, 200006]
    acl.aclrtDeviceEnablePeerAccess(1, 0)
    assert status(*copy) == 0
    acl.aclrtSetDevice(1)
    assert status(*copy) == 107000  # one direction for each call


IMPORTER = """
import ctypes, sys
from ascendbench.cann import Cann, CannError
from ascendbench.cann.calls import Calls
acl = Calls(Cann())
acl.aclrtSetDevice(int(sys.argv[1]))
key, host = input(), ctypes.create_string_buffer(b"theirs", 64)
try:
    address = acl.aclrtIpcMemImportByKey(key, int(sys.argv[2]))
    acl.aclrtMemcpy(address, 64, host, 64, 1)
    print(0, flush=True)
except CannError as error:
    print(error.code, flush=True)
sys.stdin.read()
"""


def export(acl, address, size, flags):
    key = ctypes.create_string_buffer(65)
    acl.aclrtIpcMemGetExportKey(address, size, key, 65, flags)
    return key.value.decode()


def importer(device=0, flags=0):
    words = [sys.executable, "-c", IMPORTER, str(device), str(flags)]
    return subprocess.Popen(words, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


def offer(process, key):
    print(key, file=process.stdin, flush=True)
    return int(process.stdout.readline())


def test_ipc():
    acl = started()
    block = acl.aclrtMalloc(2 * MIB, 1)
    assert status(export, acl, acl.aclrtMalloc(4096, 0), 4096, 0) == status(export, acl, block, 100, 0) == 107008
    key = export(acl, block, 2 * MIB, 0)
    with importer() as stranger, importer() as friend:
        acl.cann.aclrtIpcMemSetImportPid(key.encode(), ctypes.c_int32(friend.pid), 1)
        assert (offer(stranger, key), offer(friend, key), read(acl, block, 6)) == (207006, 0, b"theirs")
        assert (status(acl.aclrtFree, block), status(acl.aclrtIpcMemClose, key)) == (507022, 507022)
        stranger.stdin.close()
    acl.aclrtIpcMemClose(key)
    acl.aclrtFree(block)
    with importer() as late:
        assert offer(late, key) == 507022


@pytest.mark.parametrize(
    ("flags", "policy", "code"),
    [on(0, 1, 107000), on(1, 1, 207000), on(1, 1, 107000, soc="Ascend310P3"), on(1, 4, 207000, soc="Ascend310P3")],
)
def test_ipc_from_another_device_needs_peer_access_and_takes_no_host_copy(flags, policy, code):
    acl = started()
    with importer(1, flags) as process:
        assert offer(process, export(acl, acl.aclrtMalloc(2 * MIB, policy), 2 * MIB, 1)) == code


def test_acls_three_ways_of_launching(tmp_path):
    acl, data = started(), binary()
    out = acl.aclrtMalloc(64, 0)
    acl.aclrtMemset(out, 64, 0, 64)
    arguments = ctypes.byref(ctypes.c_uint64(out))

    loaded = acl.aclrtBinaryLoad(file := acl.aclrtCreateBinary(data, len(data)))
    function, on_device = acl.aclrtBinaryGetFunction(loaded, "count"), acl.aclrtMalloc(8, 0)
    assert status(acl.aclrtLaunchKernel, function, 1, arguments, 8, 0) == 107000
    assert [status(acl.aclrtBinaryGetFunction, loaded, name) for name in ("absent", "usleep")] == [507027] * 2
    acl.aclrtMemcpy(on_device, 8, arguments, 8, H2D)
    acl.aclrtLaunchKernel(function, 1, on_device, 8, 0)

    (tmp_path / "k.o").write_bytes(data)
    assert status(acl.aclrtBinaryLoadFromFile, os.path.relpath(tmp_path / "k.o"), 0) == 100000
    function = acl.aclrtBinaryGetFunction(acl.aclrtBinaryLoadFromFile(str(tmp_path / "k.o"), 0), "count")
    acl.aclrtKernelArgsAppend(listed := acl.aclrtKernelArgsInit(function), arguments, 8)
    assert status(acl.aclrtLaunchKernelWithConfig, function, 2, 0, 0, listed, 0) == 107000
    acl.aclrtKernelArgsFinalize(listed)
    acl.aclrtLaunchKernelWithConfig(function, 2, 0, 0, listed, 0)

    function = acl.aclrtBinaryGetFunction(acl.aclrtBinaryLoadFromData(data, len(data), 0), "count")
    acl.aclrtLaunchKernelWithHostArgs(function, 4, 0, 0, arguments, 8, 0, 0)
    acl.aclrtSynchronizeDevice()
    assert list(read(acl, out, 5)) == [7, 6, 4, 4, 0]
    acl.aclrtBinaryUnLoad(loaded)
    assert [status(acl.aclrtDestroyBinary, file) for _ in range(2)] == [0, 107017]


def test_a_waiting_stream_can_be_limited():
    acl = started()
    acl.aclrtSetOpWaitTimeout(1)
    began = time.monotonic()
    acl.aclrtStreamWaitEvent(0, acl.aclrtCreateEventWithFlag(1))
    assert status(acl.aclrtSynchronizeStream, 0) == 107019
    assert time.monotonic() - began >= 1


@pytest.mark.emulated(faults=("lost@1=2",))
def test_a_lost_device_stays_lost_for_other_processes():
    acl = started(1)
    block = acl.aclrtMalloc(64, 0)
    assert [status(acl.aclrtMemset, block, 64, 0, 64) for _ in range(3)] == [0, 507010, 507010]
    children = (f"from ascendbench.cann import Cann; Cann().aclrtSetDevice({id})" for id in (0, 1))
    assert [subprocess.run([sys.executable, "-c", each], capture_output=True).returncode for each in children] == [0, 1]


@pytest.mark.emulated(failing_calls=("aclrtCreateEvent=2",))
def test_counting_and_failing_calls():
    acl, inspector = started(), Inspector()
    assert [status(acl.aclrtCreateEvent) for _ in range(3)] == [0, 507000, 0]
    with inspector.recording() as calls, inspector.failing("aclrtMalloc", nth=2, status=207001):
        assert [status(acl.aclrtMalloc, 64, 0) for _ in range(3)] == [0, 207001, 0]
    assert calls == ["aclrtMalloc"] * 3
    assert inspector.calls() == {"aclInit": 1, "aclrtSetDevice": 1, "aclrtMalloc": 3, "aclrtCreateEvent": 3}
    assert inspector.live_objects() == {"context": 1, "stream": 1, "device allocation": 2, "event": 2}
