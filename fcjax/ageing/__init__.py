"""The model of ageing: priors, events, one posterior, and its rates, life and findings."""
