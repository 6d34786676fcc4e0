"""What a node's code may ask about where it runs."""

from ascendbench.dataflow.errors import NOT_INITIALISED, DfException

device_index: list[int] = []
"""A node's process puts its device's index here. It is empty in any other process."""


def get_running_device_id() -> int:
    """Returns the index of the node's device in its process. Outside a node it raises `DfException`."""
    if not device_index:
        raise DfException("this is known only inside a running node", NOT_INITIALISED)
    return device_index[0]


def get_running_instance_id() -> int:
    """Returns which instance of the node this is. That is always 0, since each node has one."""
    get_running_device_id()
    return 0


def get_running_instance_num() -> int:
    """Returns how many instances the node has, which is always 1."""
    get_running_device_id()
    return 1
