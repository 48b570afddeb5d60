"""Model inference, feature names, and every fitted parameter as data."""
