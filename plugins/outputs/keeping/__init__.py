"""What the outputs `snapshots` and `history` are made of, and how to read what they keep."""
