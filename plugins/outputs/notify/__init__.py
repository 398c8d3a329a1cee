"""Alerts to a phone, through Apprise."""
