"""Output formats: terminal tables, TSV, JSON, HTML pages, figures and exported files."""
