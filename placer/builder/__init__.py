"""The pipeline that writes a database: build, add, remove, relabel and the starter."""
