"""Model cards: all that must be known about a model besides its graph."""
