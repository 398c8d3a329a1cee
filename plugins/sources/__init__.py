"""Where frames come from. The supervisor reads their options, so drivers are imported on use."""
