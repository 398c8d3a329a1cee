"""Measurements beside peers. Run each as `python -m benchmarks.NAME` from the project's root."""
