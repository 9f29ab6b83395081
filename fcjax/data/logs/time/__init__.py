"""Clocks, the pace of the readings, and the order of parts."""
