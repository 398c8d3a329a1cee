"""What `sightd init` needs to write a first configuration."""
