"""Presets and settings, with their checks. No JAX, so that a mistake is reported at once."""
