"""The `v4l2` source: USB and other Video4Linux cameras."""
