"""A decoder in the shape of Llama, with seeded weights: its speed, and its logits against the host's."""

SUITE = {"title": "Language model", "order": 95, "default": True}
