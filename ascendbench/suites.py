"""Makes the folder `suites/` of a checkout importable as `ascendbench.suites`.

A wheel holds that folder in this file's place.
"""

from pathlib import Path

__path__ = [str(Path(__file__).resolve().parents[1] / "suites")]
