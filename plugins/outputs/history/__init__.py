"""The `history` output: events in an SQLite file, and queries on it."""
