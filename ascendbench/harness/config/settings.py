"""A run's settings, from the command line over the config over the defaults."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from ascendbench.cann.socs import SOCS
from ascendbench.emulator.machine import Machine
from ascendbench.errors import InputError
from ascendbench.harness.config.options import DEFAULT_LOCK_DIR, EMULATOR_OPTIONS, OPTIONS, Option
from ascendbench.harness.config.tables import Tables, read_tables

MAX_CONFIG_BYTES = 1 << 20


class Level(NamedTuple):
    """All in seconds."""

    deadline: float
    budget: float
    """For one measurement."""
    longest_call: float
    """A ladder of sizes stops before one call would take longer."""


LEVEL_LIMITS = {"quick": Level(60, 0.15, 0.02), "standard": Level(300, 1.0, 0.25), "full": Level(900, 3.0, 1.0)}


class Settings(msgspec.Struct, kw_only=True, frozen=True):
    target: str = "auto"
    level: str = "quick"
    duration: float | None = None
    seed: int = 1
    devices: list[int] | None = None
    expect_devices: int | None = None
    deadline: float | None = None
    config: str | None = None
    model: list[str] | None = None
    history: str | None = None
    out: str | None = None
    lock_dir: str = DEFAULT_LOCK_DIR
    lock_wait: float = 600
    allow_busy: bool = False
    require_judged: bool = False
    emulator_devices: int | None = None
    emulator_soc: str | None = None
    emulator_cann: str | None = None
    emulator_clock: str | None = None
    emulator_fail: list[str] | None = None
    emulator_dcmi: str | None = None
    emulator_seed: int | None = None
    fault: list[str] | None = None
    tables: Tables = msgspec.field(default_factory=Tables)

    @property
    def check_deadline(self) -> float:
        return self.deadline or LEVEL_LIMITS[self.level].deadline

    @property
    def emulator_options_given(self) -> list[str]:
        return [option.name for option in EMULATOR_OPTIONS if getattr(self, option.field)]

    def machine(self) -> Machine:
        soc = self.emulator_soc
        given: dict[str, Any] = {
            "devices": self.emulator_devices,
            "soc": soc and next((name for name in SOCS if soc.lower() in (name.lower(), name[6:].lower())), soc),
            "cann": self.emulator_cann and self.emulator_cann.upper(),
            "clock": self.emulator_clock,
            "dcmi": self.emulator_dcmi,
            "seed": self.emulator_seed,
            "faults": tuple(self.fault or ()),
            "failing_calls": tuple(self.emulator_fail or ()),
        }
        return Machine(**{name: value for name, value in given.items() if value})


def _convert(option: Option, value: object, where: str) -> Any:
    items = value if isinstance(value, list) else [value]
    try:
        if option.metavar is None:
            if not isinstance(value, bool):
                raise ValueError("give true or false, without quotes")
            return value
        if not all(type(item) in (str, int, float) for item in items):
            raise ValueError(f"give {option.metavar}")
        if option.repeats:
            return [option.parse(str(item)) for item in items]
        if isinstance(value, list) and option.name != "devices":
            raise ValueError("give one value, not a list")
        return option.parse(",".join(map(str, items)))
    except ValueError as error:
        raise InputError(f"{where}{option.name} cannot be {value!r}: {error}") from error


def _read_toml(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_CONFIG_BYTES + 1)
        if len(data) > MAX_CONFIG_BYTES:
            raise InputError(f"the config {path} is larger than the limit of {MAX_CONFIG_BYTES >> 20} MiB")
        table: dict[str, Any] = msgspec.toml.decode(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read the config {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"the config {path} is not UTF-8 text; save it as UTF-8") from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"the config {path} is not valid TOML: {error}") from error
    return table


def read_config(path: Path) -> dict[str, Any]:
    """Keys may have any letter case, and `-` or `_`. Paths are relative to the file."""
    known = {option.name: option for option in OPTIONS if option.name not in ("config", "model")}
    values: dict[str, Any] = {}
    tables = {}
    for key, value in _read_toml(path).items():
        name = key.lower().replace("_", "-")
        if name == "model" and name not in tables:  # a path, or a list of them, is short for tables
            value = [
                {"file": item} if isinstance(item, str) else item
                for item in (value if isinstance(value, list) else [value])
            ]
        if name in Tables.__struct_fields__ and name not in tables:
            tables[name] = value
            continue
        if name in tables:
            raise InputError(f"{path}: {name} is given twice")
        if name not in known:
            close = difflib.get_close_matches(name, [*known, *Tables.__struct_fields__], n=1)
            hint = f"did you mean {close[0]}?" if close else f"the keys, outside any [table], are {', '.join(known)}"
            raise InputError(f"{path}: there is no option {key!r}; {hint}")
        option = known[name]
        if option.field in values:
            raise InputError(f"{path}: {name} is given twice")
        value = _convert(option, value, f"{path}: ")
        values[option.field] = str(path.parent / Path(value).expanduser()) if option.is_path else value
    return {**values, "tables": read_tables(tables, path.parent, str(path))}


def resolve_settings(arguments: Mapping[str, Any], prefix: str = "") -> Settings:
    """`arguments` is what argparse made of `Option.argparse_keywords(prefix)`."""
    given = {}
    for option in OPTIONS:
        if (value := arguments.get(prefix + option.field)) is not None:
            value = _convert(option, value, "")
            is_one_path = option.is_path and not option.repeats
            given[option.field] = str(Path(value).expanduser().absolute()) if is_one_path else value
    settings = Settings(**{**(read_config(Path(given["config"])) if "config" in given else {}), **given})
    if settings.model:
        settings.tables.model = read_tables(
            {"model": [{"file": file} for file in settings.model]}, Path.cwd(), "--model"
        ).model
    if settings.emulator_options_given and settings.target not in ("auto", "emulator"):
        raise InputError(
            f"{settings.emulator_options_given[0]} is for the emulator, and the target is {settings.target}"
        )
    settings.machine()  # refuses a bad machine before anything starts
    return settings
