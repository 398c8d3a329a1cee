"""Records, errors, limits and file handling that every other package shares."""
