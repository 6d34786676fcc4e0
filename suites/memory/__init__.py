"""Device memory, written and compared on the device."""

SUITE = {"title": "Device memory", "order": 30, "default": True}
