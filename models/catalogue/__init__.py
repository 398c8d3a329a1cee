"""The models that can be named, and their downloads."""
