"""The `frigate` output: Frigate's ZMQ detector protocol."""
