"""Model cards, the catalogue, downloads, networks and detectors."""
