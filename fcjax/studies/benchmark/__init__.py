"""The preset `benchmark`: any models on a list of records."""
