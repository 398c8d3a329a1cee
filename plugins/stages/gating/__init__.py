"""The parts of the `motion` stage."""
