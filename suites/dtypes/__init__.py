"""Casts between element types, bit for bit."""

SUITE = {"title": "Casts", "order": 60, "default": True, "tables": {"waive": "tables:Waiver"}}
