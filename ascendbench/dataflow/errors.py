"""Codes and exceptions, numbered as in CANN's DataFlow."""

BAD_ARGUMENT = 145000
NOT_INITIALISED = 145001
BAD_SHAPE = 145021
BAD_DTYPE = 145022
INTERNAL = 545000
TIMED_OUT = 545601
NODE_FAILED = 564000


class DfException(Exception):
    def __init__(self, message: str = "", error_code: int = INTERNAL) -> None:
        super().__init__(message, error_code)
        self.message, self.error_code = message, error_code

    def __str__(self) -> str:
        return f"{self.message} (code {self.error_code})"


class DfAbortException(DfException):
    """Raised in a node, it abandons the current item. That is no failure."""


class Code(int):
    """What `feed` and `fetch` return: 0, or an error's code with its `message`."""

    message = ""

    @classmethod
    def of(cls, error: DfException) -> "Code":
        code = cls(error.error_code)
        code.message = error.message
        return code

    def __repr__(self) -> str:
        return f"{int(self)} ({self.message})" if self.message else str(int(self))
