"""JSON for text that is not valid Unicode.

Python keeps the bytes of a file name in another encoding, such as GBK, as lone surrogates. msgspec refuses those.
"""

import json
from typing import Any, TypeVar

import msgspec

_Value = TypeVar("_Value")


def encode_exactly(value: object) -> bytes:
    """Encodes a message that holds paths, which must arrive unchanged. Read it with `decode_exactly`."""
    return json.dumps(msgspec.to_builtins(value)).encode()


def decode_exactly(data: bytes, kind: Any) -> Any:
    """Decodes what `encode_exactly` has written, as a value of that type."""
    return msgspec.convert(json.loads(data), kind, str_keys=True)


def _spelt_out(value: Any) -> Any:
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    if isinstance(value, dict):
        return {_spelt_out(key): _spelt_out(item) for key, item in value.items()}
    return [_spelt_out(item) for item in value] if isinstance(value, list | tuple) else value


def as_valid_text(value: _Value) -> _Value:
    """Gives a string or a struct in which each lone surrogate is spelt out, as in `\\udcb2`. That is for reading."""
    try:
        msgspec.json.encode(value)
    except UnicodeEncodeError:
        return msgspec.convert(_spelt_out(msgspec.to_builtins(value)), type(value))
    return value
