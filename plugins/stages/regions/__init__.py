"""The parts of the `zones` and `lines` stages."""
