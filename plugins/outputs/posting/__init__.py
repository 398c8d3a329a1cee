"""The parts of the `webhook` output."""
