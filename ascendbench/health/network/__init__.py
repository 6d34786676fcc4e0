"""The cards' RoCE ports and HCCS links: reading them, and judging what was read. docs/network.md is the guide.

Nothing here changes a setting, and nothing imports torch or pytest.
"""
