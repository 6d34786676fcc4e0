"""CANN's runtime without torch: through ctypes, and through the install's pyACL."""
