"""The operator matrix: a sweep of torch's OpInfo database in a process of its own."""
