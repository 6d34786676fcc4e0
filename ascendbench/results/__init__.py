"""Reports: their model, their verdicts and the files made from them. Nothing here needs torch."""

from ascendbench.results.comparison import Comparison, compare
from ascendbench.results.files import load_report
from ascendbench.results.fleet import Fleet, merge
from ascendbench.results.model import Check, Device, Judgement, Metric, Report

__all__ = ["Check", "Comparison", "Device", "Fleet", "Judgement", "Metric", "Report", "compare", "load_report", "merge"]
