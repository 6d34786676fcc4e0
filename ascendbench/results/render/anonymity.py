"""A report that can be sent to strangers."""

import copy
import re
from typing import Any

import msgspec

from ascendbench.results.model import Device, Member, PortSetting, Report

_FREE_TEXT = {
    *("message", "next_step", "repeat", "details", "warnings"),  # of a check
    *("note", "conditions"),  # of a device
    *("notes", "target_reason", "command", "selection"),  # of the run
}
_PRIVATE = {
    r"/(?:home|Users)/[^/\s]+": "/home/user",
    r"(?<![\w.])(?!127\.)\d{1,3}(?:\.\d{1,3}){3}(?![\w]|\.\d)": "ADDRESS",
    r"(?<![\w:/])[\da-f]{4}(?:(?::[\da-f]{1,4}){7}|(?::[\da-f]{1,4}){0,6}:(?::[\da-f]{1,4}){1,6})(?![\w:])": "ADDRESS",
}


def anonymised(report: Report) -> Report:
    """Gives a copy without host names and serials, and without home folders and IP addresses."""
    report = copy.deepcopy(report)
    hosts = dict.fromkeys([report.host.name, *(member.host for member in report.ranks)])
    names = {form: f"host-{n}" for n, host in enumerate(hosts) for form in (host, host.partition(".")[0]) if form}
    report.host.name, report.anonymised = "host-0", True
    for member in report.ranks:
        member.host = names.get(member.host, "")
    for check in report.checks:
        check.ports = [PortSetting(port.device, tls=port.tls) for port in check.ports if port.tls is not None]
    cards: list[Device | Member] = [*report.devices, *report.ranks]
    for card in cards:
        if card.serial:
            card.serial = names.setdefault(card.serial, f"serial-{len(names)}")
    longest_first = sorted(names, key=len, reverse=True)  # so that a full name wins over its first part
    known = re.compile("|".join(rf"(?<![\w-]){re.escape(name)}(?![\w-])" for name in longest_first) or "$^")

    def cleaned(value: Any, is_free: bool = False) -> Any:
        if isinstance(value, dict):
            return {key: cleaned(item, is_free or key in _FREE_TEXT) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [cleaned(item, is_free) for item in value]
        if not (is_free and isinstance(value, str)):
            return value
        for pattern, stand_in in _PRIVATE.items():
            value = re.sub(pattern, stand_in, value)
        return known.sub(lambda match: names.get(match[0], ""), value)

    return msgspec.convert(cleaned(msgspec.to_builtins(report)), Report)
