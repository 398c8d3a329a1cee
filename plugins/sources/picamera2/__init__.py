"""The `picamera2` source: Raspberry Pi cameras."""
