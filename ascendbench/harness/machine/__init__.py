"""The machine under test: the choice of target, its cards, their leases and their NUMA nodes."""
