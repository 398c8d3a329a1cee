"""The parts of the `track` stage."""
