"""What differs between targets. Each target is one file here that defines `BACKEND`; see `backend.Backend`.

Every pytest run on the machine imports this package, to list the targets. So it uses the standard library alone.
"""

from pathlib import Path


def backend_names() -> list[str]:
    """Lists the files of this folder that define a backend, without importing any of them."""
    files = sorted(Path(__file__).parent.glob("*.py"))
    return [file.stem for file in files if b"\nBACKEND = " in file.read_bytes()]
