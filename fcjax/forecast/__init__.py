"""From a model to forecasts: fit, issue, hindcast, calibrate and blend."""
