"""Measurements of placer, beside its peers in the same run. Each prints Markdown."""
