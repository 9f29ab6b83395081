"""The preset `sweep`: every combination of some settings."""
