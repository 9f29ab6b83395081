"""Polarisation curves, from inside a log or from files of their own."""
