"""Naming a check the same way on every host, install and device."""

import shlex
from typing import Any

import pytest

from ascendbench.harness.config.options import EMULATOR_OPTIONS
from ascendbench.harness.config.settings import Settings
from ascendbench.harness.config.suites import SUITES_FOLDER, is_burn, suite_and_module
from ascendbench.results.model import Check

DEVICE_MARK = "device:"  # starts the part of a pytest id that names devices


class DeviceIds(tuple[int, ...]):
    """The parameter behind a device fixture. A project's own `device` parameter is of another type."""


def _params(item: pytest.Item) -> dict[str, Any]:
    callspec = getattr(item, "callspec", None)
    return dict(callspec.params) if callspec else {}


def devices_of(item: pytest.Item) -> list[int]:
    """In order of first mention."""
    return list(dict.fromkeys(id for value in _params(item).values() if isinstance(value, DeviceIds) for id in value))


def takes_ranks(item: pytest.Item) -> bool:
    return isinstance(_params(item).get("rank"), DeviceIds)


def takes_pair(item: pytest.Item) -> bool:
    return isinstance(pair := _params(item).get("device_pair"), DeviceIds) and len(pair) == 2


def size_of(item: pytest.Item) -> int | None:
    size = _params(item).get("size")
    return int(size) if isinstance(size, int) else None


def describe(item: pytest.Item) -> Check:
    """The check as it stands before it has run."""
    suite, module = suite_and_module(item.path)
    scope = [node.name for node in item.listchain() if isinstance(node, pytest.Class)]
    callspec = getattr(item, "callspec", None)
    parts = [part for part in callspec._idlist if not part.startswith(DEVICE_MARK)] if callspec else []
    name = getattr(item, "originalname", item.name) + (f"[{'-'.join(parts)}]" if parts else "")
    params = {key: _label(value) for key, value in _params(item).items() if not isinstance(value, DeviceIds)}
    id = "::".join([module, *scope, name])
    return Check(id=id, suite=suite, devices=devices_of(item), outcome="not_run", params=params)


def _label(value: object) -> str:
    text = str(value)
    return type(value).__name__ if " at 0x" in text or len(text) > 80 else text


def command_to_repeat(item: pytest.Item, settings: Settings) -> str:
    built_in = item.path.resolve().is_relative_to(SUITES_FOLDER)
    words = ["ascendbench", "run", item.path.parent.name if built_in else str(item.path), "--level", settings.level]
    words += [] if settings.target == "auto" else ["--target", settings.target]
    words += ["--config", settings.config] if settings.config else []
    words += ["--seed", str(settings.seed)] if settings.seed != 1 or is_burn(item.path) else []
    words += ["--duration", f"{settings.duration:.10g}s"] if settings.duration and is_burn(item.path) else []
    for option in EMULATOR_OPTIONS:
        value = getattr(settings, option.field)
        words += [f"--{option.name}={each}" for each in (value or () if option.repeats else filter(None, [value]))]
    return shlex.join([*words, "--", "-k", getattr(item, "originalname", item.name)])
