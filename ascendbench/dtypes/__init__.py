"""Element types, and their identity in each library."""
