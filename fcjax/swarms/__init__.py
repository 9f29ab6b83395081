"""Optimisers on the unit cube, and their spaces. They know nothing of fuel cells."""
