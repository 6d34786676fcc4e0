"""What to do next after each kind of failure."""

import pytest

SUSPECT_CARD = (
    "Read `npu-smi info` and the logs under ~/ascend/log. If it happens again on this device and not on others, "
    "take the device out of service and reset or replace it."
)
SUSPECT_CARDS = "Run the devices one at a time with --devices, to tell a card from the link between them."
SUSPECT_TEST = "It used no device, so look at the test itself."
TOO_SLOW = "If the check is only slow, raise --deadline."
WRONG_RESULT = "If it fails again on this device and passes on others, take the device out of service."
FALLBACK = "Use an operator that the NPU has, or a torch_npu that has this one: the check would have tested the host."
BROKEN_CHECK = "Read the traceback in the report: the check or the software stack is at fault, not a card."
BROKEN_FILE = "Mend the file; the traceback is in the report."
UNSTABLE_COLLECTION = "Make the tests' parameters the same in every process: no sets, random numbers or times in them."
BROKEN_STACK = (
    "Source CANN's set_env.sh, and check that torch is a CPU build, that torch_npu has torch's version, and that CANN "
    "(with its operator package and Python dependencies) and the driver fit them."
)
HUNG_RANK = "Read each rank's stack in the report, and `npu-smi info` on the host of a rank that is named."
PORT_IN_USE = (
    "No card is to blame: another process has one of HCCL's ports. Stop it, or set HCCL_IF_BASE_PORT, "
    "HCCL_HOST_SOCKET_PORT_RANGE and HCCL_NPU_SOCKET_PORT_RANGE to ports that are free."
)
RUN_AGAIN = "Run it again."
MEND_FIRST = "Mend the failure above, then run again."


def after_incident(devices: list[int]) -> str:
    return SUSPECT_CARDS if len(devices) > 1 else SUSPECT_CARD if devices else SUSPECT_TEST


MAX_MESSAGE = 2000


def clip(text: str, limit: int) -> str:
    half = limit // 2
    return text if len(text) <= limit else f"{text[:half]}\n[{len(text) - limit} characters left out]\n{text[-half:]}"


def explain(error: BaseException) -> str:
    text = "\n".join([str(error).strip(), *getattr(error, "__notes__", [])]).strip()
    plain = isinstance(error, AssertionError | pytest.fail.Exception) and text
    return clip(text if plain else f"{type(error).__name__}: {text}".removesuffix(": "), MAX_MESSAGE)
