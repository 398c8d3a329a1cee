"""What a camera's process saves by not decoding frames that are not due, for streams of each structure."""

import argparse
import io
import time
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

from benchmarks.harness.report import describe_machine, print_heading, print_row
from sightd.daemon.cameras.capture import RateLimit
from sightd.imaging.video import open_container, read_video
from sightd.plugins.protocols import Offer
from sightd.plugins.sources.network.live_stream import LiveStream

RATE, SIZE = 15, (1920, 1080)
STRUCTURES = {"every frame": 0, "one frame in two": 1, "one frame in four": 3}
"""Which frames others refer to, and the number of B-frames that gives that."""


def idle_stream(video: Path, b_frames: int) -> bytes:
    """Two seconds of the video's first picture with sensor noise, as H.264."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.width, encoder.height = SIZE
    encoder.pix_fmt, encoder.time_base, encoder.bit_rate = "yuv420p", Fraction(1, RATE), 4_000_000
    encoder.options = {"preset": "superfast", "x264-params": f"bframes={b_frames}:b-adapt=0:b-pyramid=0:scenecut=0"}
    still, random = next(read_video(video)).decoded.reformat(*SIZE, "yuv420p").to_ndarray(), np.random.default_rng(0)
    pictures = (still.clip(0, 250) + random.integers(0, 5, still.shape, np.uint8) for _ in range(2 * RATE))
    frames = [av.VideoFrame.from_ndarray(picture, "yuv420p") for picture in pictures]
    return b"".join(bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame))


def seconds_a_minute(data: bytes, fps: float) -> float:
    """Plays the stream on a clock that moves on with each frame. The first seconds are left out. 0 takes all frames."""
    limit, now, started = RateLimit(fps), 0.0, 0.0

    def is_due() -> bool:
        return not limit.seconds_until_due(now)

    with open_container(io.BytesIO(data * 8), "h264") as container:
        stream = LiveStream(container, "", skip_damaged=True)
        for count, offer in enumerate(stream.offers(is_due), 1):
            if isinstance(offer, Offer) and is_due():
                limit.count_frame(now)
            now = count / RATE
            started = time.thread_time() if now == 6 else started
    return 60 * (time.thread_time() - started) / (now - 6)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video", type=Path)
    parser.add_argument("--fps", nargs="+", type=float, default=[5, 2])
    arguments = parser.parse_args()
    print(describe_machine())
    print_heading("referred to", "CPU s a minute, all decoded", *(f"at fps {fps:g}" for fps in arguments.fps))
    for name, b_frames in STRUCTURES.items():
        data = idle_stream(arguments.video, b_frames)
        print_row([name, *(f"{seconds_a_minute(data, fps):.1f}" for fps in (0, *arguments.fps))])


if __name__ == "__main__":
    main()
