"""Each camera's worker process, and the supervisor's control of it."""
