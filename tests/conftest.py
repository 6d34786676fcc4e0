import os
import signal

import pytest
from hypothesis import settings

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # some tests import torch here, where there is no CANN
os.environ["LC_MESSAGES"] = "C"  # the tests read English, whatever the language of the developer is
pytest.register_assert_rewrite("product")


@pytest.fixture(scope="session", autouse=True)
def _cache(tmp_path_factory):
    """The tests build their own emulator and convert their own models."""
    if "XDG_CACHE_HOME" not in os.environ:
        os.environ.setdefault("HF_HOME", os.path.expanduser("~/.cache/huggingface"))
        os.environ.setdefault("PIP_CACHE_DIR", os.path.expanduser("~/.cache/pip"))
        base = tmp_path_factory.getbasetemp()
        shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base  # one for all of pytest's processes
        os.environ["XDG_CACHE_HOME"] = str(shared / "cache")


settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


# Under `nohup`, the product's processes would inherit the ignoring of a hang-up. They do not inherit a handler.
if signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)
