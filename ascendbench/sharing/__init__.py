"""One copy of a model's weights for several processes. docs/sharing.md is the guide."""

from ascendbench.sharing.manager import ShareMemoryManager, get_share_memory_manager, init_share_memory
from ascendbench.sharing.messages import ParametersInvalid, ProtocolError
from ascendbench.sharing.modules import share_memory

__all__ = [
    "ParametersInvalid",
    "ProtocolError",
    "ShareMemoryManager",
    "get_share_memory_manager",
    "init_share_memory",
    "share_memory",
]
