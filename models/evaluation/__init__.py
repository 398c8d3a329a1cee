"""Scores a model against ground truth, and compares it with a recorded run. docs/evaluation.md describes both."""
