"""Frames that are not due are left out only if the others still decode to the very same pixels."""

import io
import itertools
import random
from fractions import Fraction

import av
import numpy as np
import pytest

from sightd.imaging.video import open_container
from sightd.plugins.protocols import Notice, Offer
from sightd.plugins.sources.network.live_stream import LiveStream

FRAMES = 150
X265 = "log-level=none:pools=none:frame-threads=1:scenecut=0:b-adapt=0:"


def encoded(codec, settings):
    texture = np.random.default_rng(0).integers(0, 256, (16, 16 + FRAMES, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    encoder = av.CodecContext.create(codec, "w")
    encoder.width, encoder.height, encoder.pix_fmt, encoder.time_base = 64, 64, "yuv420p", Fraction(1, 25)
    encoder.options, encoder.thread_count = {"preset": "ultrafast", f"{codec[3:]}-params": settings}, 1
    frames = [av.VideoFrame.from_ndarray(texture[:, step : step + 64].copy(), "rgb24") for step in range(FRAMES)]
    return b"".join(bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame))


def play(data, codec, is_due):
    with open_container(io.BytesIO(data), {"libx264": "h264", "libx265": "hevc"}[codec]) as container:
        offers = LiveStream(container, "camera", skip_damaged=True).offers(is_due)
        return [offer.make().planes[0].tobytes() if isinstance(offer, Offer) else offer for offer in offers]


@pytest.mark.parametrize(
    ("codec", "settings", "saves"),
    [
        ("libx264", "bframes=0", False),
        ("libx264", "bframes=1:b-adapt=0", True),
        ("libx264", "bframes=3:b-adapt=0:b-pyramid=2:keyint=30", True),
        ("libx265", X265 + "bframes=3", True),
        ("libx265", X265 + "bframes=3:temporal-layers=3", True),
    ],
)
def test_the_frames_that_remain_are_exact_in_order_and_all_are_counted(codec, settings, saves):
    data, chance = encoded(codec, settings), random.Random(0)
    every = play(data, codec, lambda: True)
    some = play(data, codec, lambda: chance.random() < 0.3)
    assert len(set(every)) == len(some) == FRAMES
    numbers = [every.index(picture) for picture in some if picture is not Notice.SKIPPED]
    assert all(earlier < later for earlier, later in itertools.pairwise(numbers))
    assert len(numbers) < FRAMES - 15 if saves else len(numbers) == FRAMES
