"""Classify a query from its hits: taxa, species, contamination, chimeras and label checks."""

DEFAULT_MIN_CONFIDENCE = 0.95
"""Chosen on the tuning split, so that at least 97% of results contain no incorrect taxon."""
DEFAULT_SPECIES_CONFIDENCE = 0.5
"""A species is matched if that is more probable than not.

Real labels contain synonyms and misidentifications, so even a 99.5% match is often under 0.95.
"""
SHORT_MARKER_BASES, SHORT_MARKER_IDENTITY, SHORT_MARKER_CONFIDENCE = 400, 99, 0.9
"""A match over fewer bases, at a lower percent identity, needs this confidence.

It was chosen on the tuning split, to over-call no more species than all top hits at 99% do.
"""
