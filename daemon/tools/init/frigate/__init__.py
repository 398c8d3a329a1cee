"""Converts a configuration of Frigate's."""
