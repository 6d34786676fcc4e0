"""What the driver says of each card before any load."""

SUITE = {"title": "Health of the cards", "order": 10, "default": True}
