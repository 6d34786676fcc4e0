"""Pipelines whose stages are processes, and whose tensors stay on the device."""
