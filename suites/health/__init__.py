"""What the driver says of each card before any load."""
