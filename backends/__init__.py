"""The backends, each of which compiles and runs a graph."""
