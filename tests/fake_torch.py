"""Stand-ins for torch and torch_npu, for tests of `doctor`. The real ones take seconds to import."""

TORCH = "from unittest.mock import MagicMock\ncompiled_with_cxx11_abi = arange = equal = float32 = MagicMock()"
# After torch_npu is imported, the emulator installs its operators, which need the real torch.
TORCH_NPU = """
import importlib, types
real = importlib.import_module
inert = types.SimpleNamespace(install=int)
importlib.import_module = lambda name, *more: inert if "emulator" in name else real(name, *more)
"""
