"""What the `models` and `bench` commands do."""
