"""Whole models: offline through ACL and pyACL, and eager through torch."""
