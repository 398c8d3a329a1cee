"""The `socket` output: JSON lines on a Unix socket, and a client for it."""
