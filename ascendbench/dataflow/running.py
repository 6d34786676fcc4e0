"""What a node's code may ask about where it runs."""

from ascendbench.dataflow.errors import NOT_INITIALISED, DfException

device_index: list[int] = []
"""Filled in a worker."""


def get_running_device_id() -> int:
    if not device_index:
        raise DfException("this is known only inside a running node", NOT_INITIALISED)
    return device_index[0]


def get_running_instance_id() -> int:
    """Each node has one instance."""
    get_running_device_id()
    return 0


def get_running_instance_num() -> int:
    get_running_device_id()
    return 1
