"""Codes and exceptions, numbered as in CANN's DataFlow."""

BAD_ARGUMENT = 145000
NOT_INITIALISED = 145001
BAD_SHAPE = 145021
BAD_DTYPE = 145022
INTERNAL = 545000
TIMED_OUT = 545601
NODE_FAILED = 564000


class DfException(Exception):
    """An error of a graph. `error_code` is the number that CANN's DataFlow gives it, and `message` says the cause."""

    def __init__(self, message: str = "", error_code: int = INTERNAL) -> None:
        super().__init__(message, error_code)
        self.message, self.error_code = message, error_code

    def __str__(self) -> str:
        return f"{self.message} (code {self.error_code})"


class DfAbortException(DfException):
    """Raise this in a node to drop the current item. It does not count as a failure."""


class Code(int):
    """The status that `feed` and `fetch` return. It is 0, or an error's code with the cause in `message`."""

    message = ""

    @classmethod
    def of(cls, error: DfException) -> "Code":
        """Returns the code of an error, with its message."""
        code = cls(error.error_code)
        code.message = error.message
        return code

    def __repr__(self) -> str:
        return f"{int(self)} ({self.message})" if self.message else str(int(self))
