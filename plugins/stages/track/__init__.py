"""The `track` stage: gives each object an id."""
