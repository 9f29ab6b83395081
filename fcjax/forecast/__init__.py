"""Forecasters: their protocol, models, training, tuning and scoring."""
