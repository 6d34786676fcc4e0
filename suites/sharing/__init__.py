"""One copy of a model's weights in several processes."""

SUITE = {"title": "Weight sharing", "order": 80, "default": True}
