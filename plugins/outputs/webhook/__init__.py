"""The `webhook` output: events posted to a URL."""
