"""The two kinds of error that reach a user as a message and not as a traceback."""


class InputError(ValueError):
    """An option, config or report that cannot be used. Commands exit with status 2."""


class StackError(RuntimeError):
    """The machine's software cannot run checks. No card is to blame for it."""

    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause} {self.fix}"
