"""Copies between the host and devices, within a device, and between devices."""
