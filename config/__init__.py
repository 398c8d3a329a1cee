"""The YAML reader and the schema of the daemon's configuration."""
