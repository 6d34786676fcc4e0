"""Finding the root cause in the logs of a failed job. docs/explain.md is the guide, and rules.toml holds the rules."""
