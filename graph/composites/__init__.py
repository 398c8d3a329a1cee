"""Layers that sizing writes out as operators, which keeps the set that a backend must run small."""
