"""The C backend: Python plans the steps, and C runs them in one call."""
