"""The sources of frames. The supervisor reads their options, so each imports its driver only on use."""
