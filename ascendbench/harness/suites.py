"""Where the built-in suites are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[1]

# Inside the package once it is installed; beside it in a checkout.
SUITES_FOLDER = _PACKAGE / "suites" if (_PACKAGE / "suites").is_dir() else _PACKAGE.parent / "suites"


def suite_names() -> list[str]:
    return sorted({file.parent.name for file in SUITES_FOLDER.glob("*/test_*.py")})
