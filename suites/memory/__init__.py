"""Device memory, written and compared on the device."""
