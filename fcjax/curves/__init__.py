"""Polarisation curves: read, fitted and analysed."""
