"""Validation and benchmarks for Huawei Ascend NPUs."""

__version__ = "0.2.0"
