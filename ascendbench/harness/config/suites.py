"""Where the built-in suites are."""

from pathlib import Path

_PACKAGE = Path(__file__).resolve().parents[2]

# Inside the package once it is installed; beside it in a checkout.
SUITES_FOLDER = _PACKAGE / "suites" if (_PACKAGE / "suites").is_dir() else _PACKAGE.parent / "suites"


# What the later ones build on comes first.
_ORDER = (
    "health",
    "runtime",
    "memory",
    "transfer",
    "compute",
    "dtypes",
    "inference",
    "sharing",
    "dataflow",
    "mesh",
    "burn",
)


def suite_names() -> list[str]:
    return [name for name in _ORDER if (SUITES_FOLDER / name / "__init__.py").is_file()]


def suite_rank(file: Path) -> int:
    """Users' files come last."""
    return _ORDER.index(file.parent.name) if file.resolve().parent.parent == SUITES_FOLDER else len(_ORDER)


def is_burn(path: Path) -> bool:
    """That suite runs only when it is named, or given a duration."""
    return path.resolve().is_relative_to(SUITES_FOLDER / "burn")


def suite_and_module(path: Path) -> tuple[str, str]:
    """`transfer` and `transfer/host_link` for a built-in file. A user's file is a suite of its own."""
    stem = path.stem.removeprefix("test_")
    if path.resolve().is_relative_to(SUITES_FOLDER):
        return path.parent.name, f"{path.parent.name}/{stem}"
    packages = []
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        packages.append(folder.name)
    return stem, "/".join([*reversed(packages), stem])
