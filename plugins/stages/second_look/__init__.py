"""The `second_look` stage: runs the detector on crops of a large frame."""
