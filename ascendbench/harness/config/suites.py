"""The registry of suites. A suite is a package that has an entry point in the group `ascendbench.suites`.

It describes itself in a dictionary named `SUITE` in its `__init__.py`. That file is read here, and not imported:
a package that fails, hangs or needs a card when it is imported must not harm a run of other suites.
"""

import ast
import functools
import importlib.machinery
import importlib.metadata
import importlib.util
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import ascendbench.suites

GROUP = "ascendbench.suites"
SUITES_FOLDER = Path(next(iter(ascendbench.suites.__path__))).resolve()
_LAST = 1000
_KINDS = {"title": str, "order": int, "default": bool, "uses_duration": bool, "tables": dict}


class Suite(NamedTuple):
    """A registered suite. The fields from `title` on are the keys of its `SUITE`."""

    name: str
    package: str
    path: Path | None
    """Its folder, or its file if it is a single module. None if it cannot be found."""
    problem: str = ""
    """Why it cannot be run."""
    title: str = ""
    order: int = _LAST
    """Suites run from the lowest order to the highest."""
    default: bool = False
    """Whether it runs when no suite is named."""
    uses_duration: bool = False
    """Whether it runs for `--duration`. Giving that option then adds it to the default run."""
    tables: dict[str, str] = {}  # noqa: RUF012
    """The config tables that it reads. Each names its class as `module:Class`, with the module inside the package."""

    @property
    def is_built_in(self) -> bool:
        """Says whether it comes with ascendbench."""
        return self.package.startswith(f"{GROUP}.")

    def runs_unnamed(self, has_duration: bool) -> bool:
        """Says whether it is part of a run that names no suite."""
        return self.default or (self.uses_duration and has_duration)


def _find_source(package: str) -> Path:
    """Finds the `__init__.py` of a package, or the file of a module, without importing the packages above it."""
    if package.startswith(f"{GROUP}."):
        return SUITES_FOLDER / package.removeprefix(f"{GROUP}.") / "__init__.py"
    first, *others = package.split(".")
    spec = importlib.util.find_spec(first)
    for part in others:
        spec = spec and importlib.machinery.PathFinder.find_spec(part, list(spec.submodule_search_locations or []))
    if spec is None or spec.origin is None:
        raise ImportError(f"there is no package {package} with an __init__.py")
    return Path(spec.origin).resolve()


def _read_description(source: Path) -> dict[str, Any]:
    description: Any = {}
    for statement in ast.parse(source.read_bytes(), source).body:
        match statement:
            case ast.Assign([ast.Name("SUITE")], ast.expr() as value) | ast.AnnAssign(
                ast.Name("SUITE"), _, ast.expr() as value
            ):
                try:
                    description = dict(ast.literal_eval(value))
                except (ValueError, TypeError):
                    raise ValueError(f"SUITE in {source} must be a dictionary of plain values") from None
    for key, item in description.items():
        if key not in _KINDS:
            raise ValueError(f"SUITE in {source} has the key {key!r}; the keys are {', '.join(_KINDS)}")
        if not isinstance(item, _KINDS[key]):
            raise ValueError(f"{key} in SUITE of {source} must be of type {_KINDS[key].__name__}, not {item!r}")
    if not all(isinstance(text, str) for pair in description.get("tables", {}).items() for text in pair):
        raise ValueError(f"tables in SUITE of {source} must map each name to 'module:Class'")
    return dict(description)


def _describe(name: str, package: str) -> Suite:
    try:
        source = _find_source(package)
        path = source.parent if source.name == "__init__.py" else source
        return Suite(name, package, path, **_read_description(source))
    except (ImportError, OSError, SyntaxError, ValueError) as error:
        return Suite(name, package, None, f"the suite {name} cannot be loaded: {error}")


@functools.cache
def registered_suites() -> dict[str, Suite]:
    """Gives every suite in its order, under its name in lower case. A built-in suite keeps its name in a clash."""
    # A checkout that has not been installed has no entry points. The folders of its suites stand in for them.
    built_in = [(file.parent.name, f"{GROUP}.{file.parent.name}") for file in SUITES_FOLDER.glob("*/__init__.py")]
    declared = [(each.name, each.value.partition(":")[0]) for each in importlib.metadata.entry_points(group=GROUP)]
    packages = {name.lower(): (name, package.strip()) for name, package in [*declared, *built_in]}
    suites = sorted((_describe(*each) for each in packages.values()), key=lambda suite: (suite.order, suite.name))
    return {suite.name.lower(): suite for suite in suites}


def suite_of(path: Path) -> Suite | None:
    """Gives the suite that holds a file or folder, or None for a user's own file."""
    return _suite_at(path.absolute())


@functools.lru_cache(4096)  # It is asked several times for each check.
def _suite_at(path: Path) -> Suite | None:
    path = path.resolve()
    holders = [suite for suite in registered_suites().values() if suite.path and path.is_relative_to(suite.path)]
    return max(holders, key=lambda suite: len(str(suite.path)), default=None)


def partial_suites(paths: Iterable[str]) -> list[str]:
    """Names the suites of which these paths hold a part, and not the whole."""
    named = [Path(path.partition("::")[0]).resolve() for path in paths]
    suites = filter(None, map(suite_of, named))
    return sorted({each.name for each in suites if each.path and not any(map(each.path.is_relative_to, named))})


def suite_rank(file: Path) -> tuple[int, str]:
    """Gives a key that sorts files by their suites. Users' own files come last, in the order given."""
    suite = suite_of(file)
    return (suite.order, suite.name) if suite else (1 << 62, "")


def suite_and_module(path: Path) -> tuple[str, str]:
    """Names a test file in checks' ids, such as `transfer` and `transfer/host_link`.

    A user's own file is a suite by itself.
    """
    stem = path.stem.removeprefix("test_")
    suite = suite_of(path)
    if suite and suite.path:
        folders = path.resolve().relative_to(suite.path).parts[:-1]
        return suite.name, "/".join([suite.name, *folders, stem])
    packages = []
    for folder in path.parents:
        if not (folder / "__init__.py").exists():
            break
        packages.append(folder.name)
    return stem, "/".join([*reversed(packages), stem])


def distinct_module_names(files: Iterable[Path]) -> dict[Path, str]:
    """Names each test file. Users' files that would share a name also get the folders that tell them apart."""
    namesakes: dict[str, list[Path]] = defaultdict(list)
    for file in dict.fromkeys(files):
        namesakes[suite_and_module(file)[1]].append(file)
    names = {}
    for name, group in namesakes.items():
        depth = name.count("/") + 1
        longest = max(len(file.parts) for file in group)
        while depth < longest and len({file.parent.parts[-depth:] for file in group}) < len(group):
            depth += 1
        for file in group:
            folders = [folder for folder in file.parent.parts[-depth:] if folder != file.anchor]
            keeps_its_name = len(group) == 1 or suite_of(file)
            names[file] = name if keeps_its_name else "/".join([*folders, name.rpartition("/")[2]])
    return names
