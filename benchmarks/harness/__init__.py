"""What the speed benchmarks share: models, engines, their processes and their turns."""
