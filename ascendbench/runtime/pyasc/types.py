"""pyasc's types. Where its numbers differ from those of CANN's headers, these are the headers'."""

import ctypes
import enum

from ascendbench.cann import structs
from ascendbench.runtime import profiling

Stream = ctypes.c_void_p
Memory = ctypes.c_void_p
Kernel = ctypes.c_void_p
Function = ctypes.c_void_p


class CoreType(enum.Enum):
    """The kind of core that a kernel binary is built for."""

    AiCore = "AiCore"
    VectorCore = "VectorCore"
    CubeCore = "CubeCore"
    AiCpu = "AiCpu"


class DeviceModuleType(enum.IntEnum):
    """The part of a device that `device_info` asks about."""

    RT_MODULE_TYPE_SYSTEM = 0
    RT_MODULE_TYPE_AICPU = 1
    RT_MODULE_TYPE_CCPU = 2
    RT_MODULE_TYPE_DCPU = 3
    RT_MODULE_TYPE_AICORE = 4
    RT_MODULE_TYPE_TSCPU = 5
    RT_MODULE_TYPE_PCIE = 6
    RT_MODULE_TYPE_VECTOR_CORE = 7
    RT_MODULE_TYPE_HOST_AICPU = 8


class DeviceInfoType(enum.IntEnum):
    """The fact that `device_info` asks for."""

    INFO_TYPE_ENV = 0
    INFO_TYPE_VERSION = 1
    INFO_TYPE_MASTERID = 2
    INFO_TYPE_CORE_NUM = 3
    INFO_TYPE_FREQUE = 4
    INFO_TYPE_OS_SCHED = 5
    INFO_TYPE_IN_USED = 6
    INFO_TYPE_ERROR_MAP = 7
    INFO_TYPE_OCCUPY = 8
    INFO_TYPE_ID = 9
    INFO_TYPE_IP = 10
    INFO_TYPE_ENDIAN = 11
    INFO_TYPE_CUBE_NUM = 0x775A5A5A


class MemoryType(enum.IntEnum):
    """The kind of memory that `malloc` takes."""

    RT_MEMORY_DEFAULT = 0
    RT_MEMORY_HBM = 0x2
    RT_MEMORY_DDR = 0x4
    RT_MEMORY_SPM = 0x8
    RT_MEMORY_P2P_HBM = 0x10
    RT_MEMORY_P2P_DDR = 0x11
    RT_MEMORY_DDR_NC = 0x20
    RT_MEMORY_TS = 0x40
    RT_MEMORY_TS_4G = 0x40
    RT_MEMORY_RESERVED = 0x100
    RT_MEMORY_L1 = 0x10000
    RT_MEMORY_L2 = 0x20000


class MallocPolicy(enum.IntEnum):
    """The size of page that `malloc` prefers or demands, and whether other devices may reach it."""

    RT_MEMORY_POLICY_NONE = 0
    RT_MEMORY_POLICY_HUGE_PAGE_FIRST = 0x400
    RT_MEMORY_POLICY_HUGE_PAGE_ONLY = 0x800
    RT_MEMORY_POLICY_DEFAULT_PAGE_ONLY = 0x1000
    RT_MEMORY_POLICY_HUGE_PAGE_FIRST_P2P = 0x2000
    RT_MEMORY_POLICY_HUGE_PAGE_ONLY_P2P = 0x4000
    RT_MEMORY_POLICY_DEFAULT_PAGE_ONLY_P2P = 0x8000


class MemcpyKind(enum.IntEnum):
    """The direction of a copy."""

    RT_MEMCPY_HOST_TO_HOST = 0
    RT_MEMCPY_HOST_TO_DEVICE = 1
    RT_MEMCPY_DEVICE_TO_HOST = 2
    RT_MEMCPY_DEVICE_TO_DEVICE = 3
    RT_MEMCPY_MANAGED = 4
    RT_MEMCPY_ADDR_DEVICE_TO_DEVICE = 5
    RT_MEMCPY_HOST_TO_DEVICE_EX = 6
    RT_MEMCPY_DEVICE_TO_HOST_EX = 7
    RT_MEMCPY_DEFAULT = 8


class MsprofTaskType(enum.IntEnum):
    """The kind of task that a launch is reported to the profiler as."""

    MSPROF_TASK_TYPE_AI_CORE = 0
    MSPROF_TASK_TYPE_AI_CPU = 1
    MSPROF_TASK_TYPE_AIV = 2
    MSPROF_TASK_TYPE_MIX_AIC = 4
    MSPROF_TASK_TYPE_MIX_AIV = 5
    MSPROF_TASK_TYPE_INVALID = 11


class ProfilingCommandHandle(structs.rtProfCommandHandle_t):
    """A command to the profiling switch. `Type` lists the commands for `set_pro_switch`."""

    Type = profiling.Command


_CORES = {
    CoreType.AiCore: (structs.RT_DEV_BINARY_MAGIC_ELF, MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE),
    CoreType.VectorCore: (structs.RT_DEV_BINARY_MAGIC_ELF_AIVEC, MsprofTaskType.MSPROF_TASK_TYPE_AIV),
    CoreType.CubeCore: (structs.RT_DEV_BINARY_MAGIC_ELF_AICUBE, MsprofTaskType.MSPROF_TASK_TYPE_AI_CORE),
    CoreType.AiCpu: (structs.RT_DEV_BINARY_MAGIC_ELF_AICPU, MsprofTaskType.MSPROF_TASK_TYPE_AI_CPU),
}


class UsageError(RuntimeError, ValueError):
    """A bad argument. pyasc raises RuntimeError for these."""


def _of_core(core_type: CoreType) -> tuple[int, int]:
    if not isinstance(core_type, CoreType):
        raise UsageError(f"{core_type!r} is not a CoreType")
    return _CORES[core_type]


def magic_elf_value(core_type: CoreType) -> int:
    """Returns the number that `register_device_binary_kernel` takes for that kind of core."""
    return _of_core(core_type)[0]


def msprof_task_type(core_type: CoreType) -> int:
    """Returns the profiler's type of task for that kind of core."""
    return int(_of_core(core_type)[1])
