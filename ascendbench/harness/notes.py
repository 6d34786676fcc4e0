"""The `notes` fixture: what a check found out, apart from its figures. It is kept whether or not the check passes."""


class Notes:
    def __init__(self) -> None:
        self._facts: dict[str, str] = {}
        self._warnings: list[str] = []

    def fact(self, name: str, value: object) -> None:
        """Something about the device or the stack that a later run should find unchanged."""
        self._facts[str(name)] = str(value)

    def warn(self, message: str) -> None:
        """Shown in the summary. It does not fail the run."""
        self._warnings.append(str(message))
