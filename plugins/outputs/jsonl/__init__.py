"""The `jsonl` output: messages appended to a file."""
