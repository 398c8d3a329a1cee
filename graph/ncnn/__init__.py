"""ncnn's .param and .bin files. Their numeric keys never leave this package."""
