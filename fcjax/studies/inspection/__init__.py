"""The preset `inspect`: what was read from a log."""
