"""The folder of pictures and clips."""
