"""All cards under load together, for `--duration`."""

SUITE = {"title": "Burn-in", "order": 900, "default": False, "uses_duration": True}
