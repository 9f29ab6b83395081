"""Stamps, clocks and the order of parts."""
