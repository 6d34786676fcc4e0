"""Ownership: whatever is acquired belongs to a parent, and is released once, before that parent."""

import operator
from collections.abc import Callable, Iterable
from typing import Any, NoReturn, TypeVar

_Self = TypeVar("_Self", bound="Resource")


class ClosedError(RuntimeError):
    """Something was used after it had been closed. CANN was not called."""


def run_all(steps: Iterable[Callable[[], object]]) -> None:
    """Runs every step, even after an error. Raises the first error, since later ones tend to follow from it."""
    errors = []
    for step in steps:
        try:
            step()
        except Exception as error:
            errors.append(error)
    if errors:
        raise errors[0]


def whole_number(value: Any, what: str, least: int = 0, most: int = 2**31 - 1) -> int:
    """Returns the value as an int, or raises an error that names `what`. ctypes would silently wrap one too large."""
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{what} must be an integer, not {value!r}")
    number = operator.index(value)
    if not least <= number <= most:
        raise ValueError(f"{what} must be from {least} to {most}, not {number}")
    return number


class Resource:
    """Something that is acquired from CANN. It is a context manager, and is closed before its parent.

    The runtime's classes share their members with an underscore among themselves. Those are not for its users.
    """

    def __init__(self, parent: "Resource | None", handle: int = 1) -> None:
        self._parent = parent
        self._handle = handle  # 0 once it is closed
        self._children: dict[Resource, None] = {}
        self._to_release = [self._release]
        if parent is not None:
            parent._children[self] = None

    @property
    def closed(self) -> bool:
        """Tells whether it has been closed. Any other use then raises `ClosedError`."""
        return not self._handle

    def close(self) -> None:
        """Closes what was made from it, newest first, and then itself. Closing again does nothing."""
        try:
            release = self._to_release.pop()  # atomic, so that two threads cannot both get it
        except IndexError:
            return
        handle = self._handle
        try:
            run_all(
                [
                    self._before_close,
                    *(child.close for child in reversed(list(self._children))),
                    lambda: release(handle),
                ]
            )
        finally:
            self._handle = 0
            if self._parent is not None:
                self._parent._children.pop(self, None)

    def _move_to(self: _Self, parent: "Resource") -> _Self:
        if self._parent is not None:
            del self._parent._children[self]
        self._parent, parent._children[self] = parent, None
        return self

    def _before_close(self) -> None:
        """Runs ahead of the children's closing."""

    def _release(self, handle: int) -> None:
        """Gives back what this object itself holds."""

    def _live(self) -> int:
        return self._handle or self._refuse()

    def _refuse(self) -> NoReturn:
        raise ClosedError(f"this {type(self).__name__} has been closed")

    def __enter__(self: _Self) -> _Self:
        self._live()
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        try:
            self.close()
        except Exception:
            if error is None:  # otherwise the error that came first goes on
                raise
