"""Simulated stacks and logs, whose truth is known."""
