"""Pixels: decoding, colour, resizing, letterboxing and drawing."""
