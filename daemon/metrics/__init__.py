"""Rates, health and status reports."""
