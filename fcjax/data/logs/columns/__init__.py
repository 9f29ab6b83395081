"""Which column is what, in which unit."""
