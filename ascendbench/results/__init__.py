"""Reports: their model, their verdicts and the files made from them. Nothing here needs torch."""

from ascendbench.results.files import load_report
from ascendbench.results.model import Check, Device, Metric, Report

__all__ = ["Check", "Device", "Metric", "Report", "load_report"]
