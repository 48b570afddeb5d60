"""The database on disk: manifest, transactions, migration and the read-only Reference."""
