"""Decoders from a network's raw outputs to boxes."""
