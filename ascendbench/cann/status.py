"""Status codes, and the error that a failing call becomes."""

import functools
from pathlib import Path


@functools.cache
def _names() -> dict[tuple[str, int], str]:
    lines = Path(__file__).with_name("statuses.txt").read_text(encoding="ascii").splitlines()
    rows = (line.split() for line in lines if not line.startswith("#"))
    return {(name.partition("_")[0], int(code)): name for code, name in rows}


def status_name(code: int, call: str = "acl") -> str:
    """Returns the header's name for `code`, in the numbering that the function `call` uses."""
    numbering = "DCMI" if call.startswith("dcmi") else "HCCL" if call.startswith("Hccl") else "ACL"
    return _names().get((numbering, code), "unknown status")


class CannError(RuntimeError):
    """A call failed. `code` is its status, or 0 if it returns none. `detail` is CANN's message, where it left one."""

    def __init__(self, call: str, code: int, detail: str = "") -> None:
        super().__init__(call, code, detail)
        self.call = call
        self.code = code
        self.name = status_name(code, call)
        self.detail = detail

    def __str__(self) -> str:
        how = f"failed with {self.code} ({self.name})" if self.code else "gave no result"
        return f"{self.call} {how}" + (f": {self.detail}" if self.detail else "")
