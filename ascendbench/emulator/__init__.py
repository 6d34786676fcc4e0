"""CANN's C interface in software. It presents itself as a CANN install, chosen through the environment."""

from ascendbench.emulator.inspector import Inspector

__all__ = ["Inspector"]
