import os

import psutil
import pytest

from ascendbench.harness.checks.spawn import Spawn


def add_up(total):
    while (more := (yield total)) is not None:
        total += more
    return {"总数": total}


def end(how):
    assert how != "assertion", "wrong"
    return os.abort() if how == "abort" else 1 / 0


def test_a_generator_goes_step_by_step_and_stragglers_are_ended():
    with Spawn() as spawn:
        helper, straggler = spawn(add_up, 1), spawn(add_up, 0)
        assert helper.receive() == 1
        helper.send(2)
        assert helper.receive() == 3
        helper.send()
        assert helper.result() == {"总数": 3}
    assert not psutil.pid_exists(straggler.pid)


@pytest.mark.parametrize(
    ("how", "kind", "message"),
    [("assertion", AssertionError, "wrong"), ("abort", RuntimeError, "signal 6"), ("", RuntimeError, "ZeroDivision")],
)
def test_each_way_of_failing(how, kind, message):
    with Spawn() as spawn, pytest.raises(kind, match=message):
        spawn(end, how).result()


def test_a_local_function_is_refused():
    with pytest.raises(TypeError, match="top level"):
        Spawn()(lambda: None)
