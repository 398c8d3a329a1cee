"""Runs a camera's stages on each frame, and turns what they report into messages."""
