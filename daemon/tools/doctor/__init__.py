"""Checks this machine for `sightd doctor`, one section at a time."""
