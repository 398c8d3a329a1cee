"""What the `rtsp` and `mjpeg` sources share."""
