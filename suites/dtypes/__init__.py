"""Casts between element types, bit for bit."""
