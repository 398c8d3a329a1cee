"""The HTTP listener that outputs share."""
