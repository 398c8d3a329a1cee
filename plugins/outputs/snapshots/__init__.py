"""The `snapshots` output: each event's best picture as a JPEG file."""
