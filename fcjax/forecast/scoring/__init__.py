"""Metrics, the one backtest, and comparisons between models."""
