"""What a leader and its followers say to each other: plain data, as MessagePack.

Each call that all instances make is a round. A follower asks for a round, is given an offer, and confirms it.
"""

import itertools
from typing import Any

import msgspec

VERSION = 1
MAX_BYTES = 64 << 20
_SCALARS = {type(None), bool, int, float, str, bytes}
_TUPLE, _ROWS = 0, 1


class ParametersInvalid(ValueError):
    """An argument, a module or an instance's identity does not fit."""


class ProtocolError(RuntimeError):
    """The other end sent what this version cannot read."""


class _Message(msgspec.Struct, tag=True, kw_only=True):
    version: int = VERSION


class Ask(_Message):
    round: int
    kind: str
    instance: int
    world: int
    token: str


class Offer(_Message):
    round: int
    content: msgspec.Raw


class Confirm(_Message):
    round: int
    problem: str


class Done(_Message):
    """The leader has heard the confirmation, so the follower may exit."""

    round: int


class Refusal(_Message):
    reason: str


class Leave(_Message):
    """The follower's id is free again. It may still be using the memory."""


class Ping(_Message):
    pass


Message = Ask | Offer | Confirm | Done | Refusal | Leave | Ping
_decoder = msgspec.msgpack.Decoder(Message)


def decode(data: bytes) -> Message:
    try:
        message: Message = _decoder.decode(data)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise ProtocolError(f"a message cannot be read: {error}") from error
    if message.version != VERSION:
        raise ProtocolError(f"a message is of version {message.version}, and this ascendbench speaks {VERSION}")
    return message


def _marked(value: Any) -> Any:
    """MessagePack has no tuples. A list of flat ones, as handles are, is marked once and not for each."""
    if type(value) in _SCALARS:
        return value
    if type(value) is dict and all(type(key) in _SCALARS for key in value):
        return {key: _marked(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return msgspec.msgpack.Ext(_TUPLE, msgspec.msgpack.encode([_marked(item) for item in value]))
    if type(value) is not list:
        raise ParametersInvalid(f"a handle is made of numbers, text, bytes, lists, tuples and dicts, not {value!r}")
    if set(map(type, value)) == {tuple} and set(map(type, itertools.chain.from_iterable(value))) <= _SCALARS:
        return msgspec.msgpack.Ext(_ROWS, msgspec.msgpack.encode(value))
    return [_marked(item) for item in value]


def _unmarked(code: int, data: memoryview) -> Any:
    items = msgspec.msgpack.decode(data, ext_hook=_unmarked)
    return list(map(tuple, items)) if code == _ROWS else tuple(items)


def encode_value(value: Any) -> bytes:
    try:
        return msgspec.msgpack.encode(_marked(value))
    except (OverflowError, UnicodeError, RecursionError) as error:
        raise ParametersInvalid(f"the handle cannot be sent: {error}") from error


def decode_value(data: msgspec.Raw) -> Any:
    try:
        return msgspec.msgpack.decode(data, ext_hook=_unmarked)
    except (msgspec.DecodeError, TypeError, UnicodeError, RecursionError) as error:
        raise ProtocolError(f"the leader's handle cannot be read: {error}") from error
