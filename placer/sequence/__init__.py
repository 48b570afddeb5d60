"""DNA as arrays: records, encoding, canonical form and k-mers."""
