"""Reduces each of many logs to plain numbers, for a fleet or a campaign. It loads no JAX."""
