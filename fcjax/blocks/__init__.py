"""Layers, regressions and scores that any research can use. They know nothing of fuel cells."""
