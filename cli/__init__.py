"""The sightd command, one file per subcommand."""
