"""A quick look at the cards for a scheduler. docs/probe.md is the guide. Nothing here opens a card."""
