"""The `clips` output: a video of each stretch of activity, which the camera's own process writes."""
