"""Finds ONVIF cameras on the local network, and asks them for their streams."""
