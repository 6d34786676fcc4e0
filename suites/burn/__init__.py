"""All cards under load together, for `--duration`."""
