"""Validation and benchmarks for Huawei Ascend NPUs."""

__version__ = "0.1.0"
