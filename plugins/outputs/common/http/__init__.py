"""The HTTP server that outputs share."""
