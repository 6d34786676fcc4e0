"""The only code that loads CANN's libraries. Importing it loads none of them."""

from ascendbench.cann.binding import Cann, MissingFunctionError
from ascendbench.cann.install import Install, find_install
from ascendbench.cann.status import CannError

__all__ = ["Cann", "CannError", "Install", "MissingFunctionError", "find_install"]
