"""Picks out a log's sweeps of current as its readings stream past."""
