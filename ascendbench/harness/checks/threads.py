"""Errors in the threads that a check starts. Python only prints those, so the check would pass."""

import contextlib
import threading
from collections.abc import Iterator

from ascendbench.harness.advice import explain
from ascendbench.harness.checks.findings import Findings
from ascendbench.harness.symptoms import is_assertion, is_device_error


@contextlib.contextmanager
def watching_threads(findings: Findings) -> Iterator[None]:
    """Raises, at the end of the block, a failed assertion or a device's error that ended a thread inside it.

    Any other error of a thread becomes a warning, since it may be a library's and harmless.
    """
    errors: list[BaseException] = []

    def keep(arguments: threading.ExceptHookArgs) -> None:
        if arguments.exc_value is not None and not isinstance(arguments.exc_value, SystemExit):
            errors.append(arguments.exc_value)

    before, threading.excepthook = threading.excepthook, keep
    try:
        yield
    finally:
        threading.excepthook = before
        failures = [error for error in errors if is_assertion(error) or is_device_error(error)]
        others = (f"A thread ended with {explain(error)}" for error in errors if error not in failures)
        findings.warnings += dict.fromkeys(others)
    if failures:
        raise failures[0]
