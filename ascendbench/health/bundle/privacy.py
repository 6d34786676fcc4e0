"""What may leave the machine: the variables that are taken, and the names that are replaced."""

import ipaddress
import re
from collections.abc import Iterable, Mapping
from typing import Any, get_args

from ascendbench.results.model import Cause, Outcome, Symptom

_OF_CANN_AND_TORCH = re.compile(
    r"(?:ASCEND|HCCL|ATB|ASDOPS|ACL|ACLNN|LCCL|NPU|GE|TBE|TE|TORCH|PYTORCH)_\w*|TOOLCHAIN_HOME|RANK_TABLE_FILE"
    r"|TASK_QUEUE_ENABLE|COMBINED_ENABLE|CPU_AFFINITY_CONF|INF_NAN_MODE_\w*|MULTI_STREAM_MEMORY_REUSE|SOC_VERSION"
)
_SECRET_NAME = re.compile(
    r"(?i)secret|passw|passphrase|credential|apikey|(?:^|_)(?:token|key|auth|pass|pwd|ak|sk)(?:_|$)"
)
_LEAST_SECRET = 8  # a shorter value, such as `true`, would be replaced in places where it is no secret
_PASSWORD_IN_URL = re.compile(r"://([^\s/@]{1,300})@")
SECRET = "[secret]"

# These identify nobody, and the reports use them as words of their own.
_COMMON_WORDS = {"root", "localhost", "user", "device", "npu", "emulator", "unknown", "none", "na", "pass", "fail"}
_COMMON_WORDS |= {*get_args(Cause), *get_args(Outcome), *get_args(Symptom), "hwhiaiuser", "error", "debug", "run"}
_NAMES_IN_TEXT = {
    "user": [
        r"/(?:home|Users)/([\w.-]{2,64})",
        r"(?m)^(?:\(\S{1,40}\) )?\[?([a-z_][\w.-]{1,31})@[\w.-]{2,64}[: ]\S{0,200}[#$]",
        r"(?i)\b(?:user ?name['\"]?[:=]|user=|logname=) ?['\"]?([a-z_][\w.-]{2,31})",
    ],
    "host": [
        r"(?m)^(?:\(\S{1,40}\) )?\[?[\w.-]{1,32}@([\w.-]{2,64})[: ]\S{0,200}[#$]",
        r"(?i)\b(?:host ?name|node ?name|system name|host {2,9})['\"]? ?[:=] ?['\"]?([a-z][\w.-]{2,253})",
    ],
    "serial": [r"(?i)\b(?:serial[ _]?(?:number|no)?|vendor sn|sn)['\"]?\s{0,40}[:=]\s{0,9}['\"]?([\w-]{6,64})"],
}
_ADDRESSES = re.compile(
    r"(?<![\d.])(?:\d{1,3}\.){3}\d{1,3}(?!\d|\.\d)"
    r"|(?<![0-9a-z])[0-9a-f]{2}(?P<mark>[:-])(?:[0-9a-f]{2}(?P=mark)){4}[0-9a-f]{2}(?!\w|(?P=mark)\w)"  # MAC
    r"|(?<![0-9a-z])(?:[0-9a-f]{1,4}|:(?=:))(?::[0-9a-f]{0,4}){1,7}(?![0-9a-z]|\.\d)",
    re.IGNORECASE,
)
_MAC = re.compile(r"\w\w(?:[:-]\w\w){5}")
_FIELD = re.compile("[a-z_]+")
_MOST_NAMES = 5000
_FIRST_STAND_IN = ipaddress.ip_address("240.0.0.0")  # reserved, so that no stand-in is anybody's address


def relevant_variables(environ: Mapping[str, str]) -> dict[str, str]:
    """Gives CANN's and torch's variables. One whose name suggests a secret is left out, whoever reads it."""
    names = (name for name in environ if _OF_CANN_AND_TORCH.fullmatch(name) and not _SECRET_NAME.search(name))
    return {name: environ[name] for name in sorted(names)}


def _whole_name(name: str) -> str:
    """A name with a digit or a sign is replaced wherever it stands. One of letters alone must not be part of a word."""
    pattern = re.escape(name)
    if name.isalpha() or len(name) < 5:
        # In a log, `\n` and the end of a colour code stand before a name without being part of it.
        return rf"{pattern}(?:(?<![a-z]{pattern})|(?<=\\[nt]{pattern})|(?<=\dm{pattern}))(?![a-z])"
    return pattern


class Scrubber:
    """Removes secrets from texts. With `anonymise`, it also gives each name and address one stand-in in all of them."""

    def __init__(self, environ: Mapping[str, str], anonymise: bool, versions: Iterable[str] = ()) -> None:
        """`versions` are left as they are, although some look like addresses."""
        values = (value for name, value in environ.items() if _SECRET_NAME.search(name) and name != "PWD")
        self._secrets = sorted({value for value in values if len(value) >= _LEAST_SECRET}, key=len, reverse=True)
        self._anonymise, self._versions = anonymise, set(versions)
        self._stand_ins: dict[str, str] = {}
        self._counts: dict[str, int] = {}
        self._names: list[str] = []
        self._pattern: re.Pattern[str] | None = None

    def _stand_in(self, kind: str, name: str) -> str:
        if name not in self._stand_ins:
            number = self._counts[kind] = self._counts.get(kind, 0) + 1
            forms = {"IPv4": _FIRST_STAND_IN + number, "IPv6": f"100::{number:x}"}
            self._stand_ins[name] = str(forms.get(kind, f"{kind}-{number}"))
        return self._stand_ins[name]

    def know(self, kind: str, names: Iterable[str | None]) -> None:
        """Learns names of one kind: `host`, `user` or `serial`. All must be learnt before a text is cleaned."""
        for name in (each.lower().rstrip(".") for each in names if each):
            if len(name) < 2 or name in _COMMON_WORDS or name in self._stand_ins or _ADDRESSES.fullmatch(name):
                continue
            short = name.partition(".")[0] if kind == "host" else name
            if len(self._names) < _MOST_NAMES and short not in _COMMON_WORDS:
                self._stand_ins[name] = self._stand_in(kind, short)
                self._names += {name, short}

    def learn_from(self, text: str) -> None:
        """Learns the names that a text gives away: home folders, prompts, and fields such as `Serial Number`."""
        if self._anonymise:
            for kind, patterns in _NAMES_IN_TEXT.items():
                self.know(kind, dict.fromkeys(name for pattern in patterns for name in re.findall(pattern, text)))

    def _for_address(self, match: re.Match[str]) -> str:
        text = match[0]
        if _MAC.fullmatch(text):
            return self._stand_in("mac", text.lower().replace("-", ":"))
        is_version = (
            text in self._versions or "version" in match.string[max(0, match.start() - 12) : match.start()].lower()
        )
        ending = ":" if text.endswith(":") and not text.endswith("::") else ""
        try:
            address = ipaddress.ip_address(text.removesuffix(ending))
        except ValueError:  # a time of day, or a C++ name
            return text
        is_common = address.is_unspecified or str(address) in ("127.0.0.1", "::1") or text.startswith("255.")
        if is_common or (is_version and address.version == 4) or not any(map(str.isdigit, text)):
            return text
        return self._stand_in(f"IPv{address.version}", str(address)) + ending

    def clean(self, text: str) -> str:
        """Gives the text as it may leave the machine."""
        for secret in self._secrets:
            text = text.replace(secret, SECRET)
        text = _PASSWORD_IN_URL.sub(f"://{SECRET}@", text)
        if not self._anonymise:
            return text
        if self._pattern is None:
            longest_first = sorted(set(self._names), key=len, reverse=True)  # a full name wins over its first part
            self._pattern = re.compile("|".join(map(_whole_name, longest_first)) or "$^", re.IGNORECASE)
        text = self._pattern.sub(lambda match: self._stand_ins.get(match[0].lower(), "name"), text)
        return _ADDRESSES.sub(self._for_address, text)

    def clean_data(self, value: Any) -> Any:
        """Cleans every text in data that came from JSON. The keys of the format's own fields stay."""
        if isinstance(value, dict):
            return {
                key if _FIELD.fullmatch(key) else self.clean(key): self.clean_data(item) for key, item in value.items()
            }
        if isinstance(value, list):
            return [self.clean_data(item) for item in value]
        return self.clean(value) if isinstance(value, str) else value
