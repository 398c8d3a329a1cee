"""The parts of the `second_look` stage."""
