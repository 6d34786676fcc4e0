"""`@pytest.mark.emulated(**machine)` runs a test's body in a fork, on a new emulated machine.

A process reads its machine once, when it loads the emulator, and this one never does. Fixtures are made before
the fork.
"""

import os
import signal
import sys
import tempfile
import traceback
from pathlib import Path

import pytest

from ascendbench.emulator.environment import emulator_environment
from ascendbench.emulator.machine import Machine

DEADLINE = 240


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    markers = list(pyfuncitem.iter_markers("emulated"))
    if not markers:
        return None
    machine = Machine(**{key: value for marker in reversed(markers) for key, value in marker.kwargs.items()})
    arguments = {name: pyfuncitem.funcargs[name] for name in pyfuncitem._fixtureinfo.argnames}
    with tempfile.TemporaryDirectory() as state:
        environment, failure = emulator_environment(machine, Path(state)), Path(state, "failure")
        child = os.fork()
        if not child:
            try:
                signal.alarm(DEADLINE)
                os.environ.update(environment)
                sys.path.insert(0, environment["PYTHONPATH"].partition(os.pathsep)[0])
                pyfuncitem.obj(**arguments)
            except BaseException:
                failure.write_text(traceback.format_exc())
            finally:
                sys.stdout.flush()
                sys.stderr.flush()
                os._exit(0)
        status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
        if status or failure.exists():
            pytest.fail(failure.read_text() if failure.exists() else f"the fork ended with {status}", pytrace=False)
    return True


def on(*values, **machine):
    """A parameter that runs on its own kind of machine."""
    return pytest.param(*values, marks=pytest.mark.emulated(**machine))
