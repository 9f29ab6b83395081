"""Remaining life, from the posterior of the past."""
