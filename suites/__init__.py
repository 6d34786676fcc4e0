"""The checks that users run on their hardware. Each folder is a suite."""
