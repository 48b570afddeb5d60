"""Gene profiles, annotation and coding checks."""
