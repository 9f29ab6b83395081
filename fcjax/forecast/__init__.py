"""From a model to forecasts: fit, issue, hindcast and calibrate."""
