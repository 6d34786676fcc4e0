"""Checks that run on several ranks, on this host or on those that torchrun has joined."""
