"""One run, from the discovery of the cards to the reports."""
