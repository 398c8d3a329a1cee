"""Turns a camera's packets or frames into MP4 files."""
