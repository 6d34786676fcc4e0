"""Arithmetic: how fast it is, and whether it is right."""
