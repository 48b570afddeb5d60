"""Fit the parameters in placer/models, on the tuning split only."""
