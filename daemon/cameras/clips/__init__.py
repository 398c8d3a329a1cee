"""Records clips. The supervisor says when, in `activity`, and the rest runs in the camera's process."""
