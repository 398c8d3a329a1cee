"""The built-in stages, which process a frame before and after the detector."""
