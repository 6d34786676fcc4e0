"""Copies between the host and devices, within a device, and between devices."""

SUITE = {"title": "Copies", "order": 40, "default": True}
