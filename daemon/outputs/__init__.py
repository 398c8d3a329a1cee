"""Runs the configured outputs."""
