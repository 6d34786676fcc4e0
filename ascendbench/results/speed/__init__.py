"""The judges of speed: limits, peers, history, comparisons and fleets."""
