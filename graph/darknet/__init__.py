"""darknet's .cfg and .weights files."""
