"""One archive with what a vendor's ticket needs. docs/bundle.md is the guide."""
