"""Pipelines whose stages are processes, and whose tensors stay on the device."""

SUITE = {"title": "Dataflow pipelines", "order": 90, "default": True}
