"""The fused operators that LLM stacks are built on, and above `quick` a matrix of all of torch's operators."""

SUITE = {"title": "Operators", "order": 62, "default": True}
