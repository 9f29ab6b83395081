"""Forecasters, as records of pure JAX functions."""
