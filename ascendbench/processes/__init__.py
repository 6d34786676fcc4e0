"""Starting child processes. It uses the standard library alone."""
