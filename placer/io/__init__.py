"""Parsers from files to records, one module per format, and guarded, atomic output."""
