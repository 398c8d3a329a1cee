"""Scores a model against the truth, and holds it to a recorded run. docs/evaluation.md describes both."""
