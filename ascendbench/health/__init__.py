"""What the driver says of its cards, and what is wrong with a machine's software. docs/health.md is the guide."""

from ascendbench.health.findings import Finding, judge_reading
from ascendbench.health.readings import Reading
from ascendbench.health.sensors import Sensors

__all__ = ["Finding", "Reading", "Sensors", "judge_reading"]
