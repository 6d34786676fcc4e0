"""Arithmetic: how fast it is, and whether it is right."""

SUITE = {"title": "Arithmetic", "order": 50, "default": True}
