"""What the outputs that run the detector for other recorders are made of."""
