"""The cells of the operator matrix: their order, their scripts, and the differences that fail. Pure functions."""
