"""What happens to a frame before and after the detector."""
