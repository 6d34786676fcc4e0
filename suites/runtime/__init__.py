"""CANN's runtime without torch: through ctypes, and through the install's pyACL."""

SUITE = {"title": "CANN runtime", "order": 20, "default": True, "tables": {"kernel": "tables:Kernel"}}
