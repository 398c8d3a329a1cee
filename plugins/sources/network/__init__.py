"""The code that the `rtsp`, `rtmp` and `mjpeg` sources share."""
