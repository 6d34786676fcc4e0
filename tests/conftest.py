import os

import pytest
from hypothesis import settings

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"  # some tests import torch here, where there is no CANN
pytest.register_assert_rewrite("product")

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")
