"""Numbered frames, so that a decoded clip shows which ones it has, and in what order."""

from fractions import Fraction

import av
import numpy as np

BITS = 10


def numbered(number, size=(160, 96), picture=None):
    """Its number is a row of black and white squares along the top."""
    rgb = np.zeros((size[1], size[0], 3), np.uint8) if picture is None else picture.copy()
    step = rgb.shape[1] // BITS
    for bit in range(BITS):
        rgb[:8, bit * step : (bit + 1) * step] = 255 * (number >> bit & 1)
    return rgb


def number_of(frame):
    grey, step = frame.to_ndarray(format="gray"), frame.width // BITS
    return sum(int(grey[3, bit * step + step // 2] > 127) << bit for bit in range(BITS))


def encoded(numbers, codec="h264", keys=10, b_frames=0, size=(160, 96), more=""):
    """Each packet's data, frame number and whether it is a key frame, in the order of decoding."""
    library = {"h264": "x264", "hevc": "x265"}[codec]
    encoder = av.CodecContext.create(f"lib{library}", "w")
    (encoder.width, encoder.height), encoder.pix_fmt = size, "yuv420p"
    encoder.time_base, encoder.thread_count = Fraction(1, 10), 1
    settings = f"keyint={keys}:min-keyint={keys}:scenecut=0:bframes={b_frames}:b-adapt=0{more}"
    quiet = ":log-level=none:pools=none" * (codec == "hevc")
    encoder.options = {"preset": "ultrafast", f"{library}-params": settings + quiet}
    packets = []
    for number in numbers:
        frame = av.VideoFrame.from_ndarray(numbered(number, size), "rgb24")
        frame.pts = number
        packets += encoder.encode(frame)
    return [(bytes(packet), packet.pts, packet.is_keyframe) for packet in (*packets, *encoder.encode(None))]


def played(path):
    """The time and the number of each frame."""
    with av.open(str(path)) as container:
        return [(frame.time, number_of(frame)) for frame in container.decode(video=0)]


def numbers_in(path):
    return [number for _, number in played(path)]


def number_at(path, offset):
    return min(played(path), key=lambda frame: abs(frame[0] - offset))[1]
