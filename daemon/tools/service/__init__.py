"""Sets sightd up as a systemd service."""
