"""CANN's runtime without torch."""
