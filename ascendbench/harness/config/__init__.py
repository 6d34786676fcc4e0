"""What a run is asked to do: options, settings, config tables and the registry of suites."""
