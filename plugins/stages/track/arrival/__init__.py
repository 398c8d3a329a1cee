"""Decides which tracks are visitors: real, new, and not yet gone."""
