"""The product beside its baselines. Each module's `measure` yields figures with their targets."""
