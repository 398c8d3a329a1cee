"""The recipe for the starter model. docs/training.md explains how to run it."""
