"""Layers that are expanded into operators when a graph is sized, so that a backend needs only a few operators."""
