"""The parts of the `jsonl` output."""
