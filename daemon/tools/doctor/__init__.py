"""Examines this machine, one section at a time."""
