"""Whole models: offline through ACL and pyACL, and eager through torch."""

SUITE = {"title": "Inference", "order": 70, "default": True, "tables": {"model": "tables:Model"}}
