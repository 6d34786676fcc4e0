"""One copy of a model's weights in several processes."""
