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
from tests.support.daemon import DEADLINE, running_daemon
from tests.support.rtsp import rtp, rtsp_camera
from tests.support.toy import cell_box, scene, seen

FRAMES = 150
X265 = "log-level=none:pools=none:frame-threads=1:scenecut=0:b-adapt=0:"


def drifting():
    texture = np.random.default_rng(0).integers(0, 256, (16, 16 + FRAMES, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return [texture[:, step : step + 64].copy() for step in range(FRAMES)]


def encoded(codec, settings, pictures):
    encoder = av.CodecContext.create(codec, "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = "yuv420p", Fraction(1, 25), 1
    encoder.options = {"preset": "ultrafast", f"{codec[3:]}-params": settings}
    frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in pictures]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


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
    data, chance = b"".join(encoded(codec, settings, drifting())), random.Random(0)
    every = play(data, codec, lambda: True)
    some = play(data, codec, lambda: chance.random() < 0.3)
    assert len(set(every)) == len(some) == FRAMES
    numbers = [every.index(picture) for picture in some if picture is not Notice.SKIPPED]
    assert all(earlier < later for earlier, later in itertools.pairwise(numbers))
    assert len(numbers) < FRAMES - 15 if saves else len(numbers) == FRAMES


@pytest.mark.rig
def test_a_daemon_takes_no_skipped_frame_for_damage(tmp_path, toy_model):
    data = encoded("libx264", "bframes=1:b-adapt=0:keyint=20", [scene()] * 20) * 500
    with rtsp_camera(rtp(data), interval=0.01, hangs_up=False) as camera:
        cameras = {"door": {"source": camera.url, "fps": 4, "timeout": DEADLINE}}
        with running_daemon(tmp_path, toy_model, cameras) as daemon:
            first = last = daemon.expect("detections")
            while last["frame"] < first["frame"] + 200:
                last = daemon.expect("detections")
                assert seen(last) == [("red", cell_box())]
    assert "damaged" not in daemon.log
