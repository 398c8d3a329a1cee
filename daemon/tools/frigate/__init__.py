"""What `sightd frigate` needs to print the settings that make Frigate use this detector."""
