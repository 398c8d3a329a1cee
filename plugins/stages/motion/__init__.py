"""The `motion` stage: skips the detector while nothing changes."""
