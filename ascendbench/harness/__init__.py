"""Targets, leases, workers and timing, under a thin pytest plugin.

Every pytest run on the machine imports this package, so it must import nothing.
"""
