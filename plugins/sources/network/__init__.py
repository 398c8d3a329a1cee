"""The code that the `rtsp` and `mjpeg` sources share."""
