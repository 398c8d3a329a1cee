"""Turns a float model into an int8 one, with pictures to calibrate on."""
