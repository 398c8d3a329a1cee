"""Sources, heads and outputs, and the protocols that they follow."""
