"""Encodes frames as H.264, for cameras that send none."""

import logging
from fractions import Fraction
from typing import Any, cast

import av
import numpy as np
from av.video.frame import PictureType
from av.video.reformatter import VideoReformatter

from sightd.core.records import Frame, Size
from sightd.imaging.clips.feed import Feed
from sightd.imaging.frames import LIMITED_RANGE_TAG, MATRIX_TAGS
from sightd.imaging.staging import FrameStager

log = logging.getLogger(__name__)

HARDWARE_ENCODERS = ("h264_v4l2m2m", "h264_rkmpp")
"""A Raspberry Pi 4 has the first. The second is in Rockchip's own builds of FFmpeg."""
SOFTWARE_ENCODER = "libx264"
_TIME_BASE = Fraction(1, 1000)
_KEY_SECONDS = 2.0
_MAX_BITS_PER_PIXEL = 0.3
_TRIAL_FRAMES, _MAX_TRIAL_ERROR = 8, 12


class H264Encoder:
    """Its frames keep their stored orientation and pixel shape. Raises `av.FFmpegError` and `ValueError`."""

    def __init__(self, feed: Feed, longest_side: int, fps: float, *, may_use_hardware: bool) -> None:
        self._feed, self._longest_side, self._fps = feed, longest_side, fps
        self._candidates = HARDWARE_ENCODERS if may_use_hardware else ()
        self._stager, self._scaler = FrameStager(), VideoReformatter()
        self._codec: av.VideoCodecContext | None = None
        self._start = self._key_time = 0.0

    def encode(self, frame: Frame, time: float) -> None:
        layout = frame.format
        scale = min(1.0, self._longest_side / max(layout.width, layout.height))
        width, height = (2 * max(1, round(side * scale / 2)) for side in (layout.width, layout.height))
        if self._codec is None or (self._codec.width, self._codec.height) != (width, height):
            works = (name for name in self._candidates if self._passes_trial(name, (width, height)))
            self._codec = self._open(name := next(works, SOFTWARE_ENCODER), (width, height))
            self._start, self._key_time = time, time - _KEY_SECONDS
            self._feed.begin("h264", self._codec.extradata or b"")
            log.info("clips are encoded by %s, at %dx%d", name, width, height)
        colours = {"dst_colorspace": MATRIX_TAGS["bt709"], "dst_color_range": LIMITED_RANGE_TAG}
        staged = self._stager.to_av_frame(frame)
        scaled = self._scaler.reformat(staged, width, height, "yuv420p", threads=1, **cast(Any, colours))
        scaled.pts, scaled.time_base = round((time - self._start) / _TIME_BASE), _TIME_BASE
        scaled.pict_type = PictureType.NONE
        if time - self._key_time >= _KEY_SECONDS:
            scaled.pict_type, self._key_time = PictureType.I, time
        for packet in self._codec.encode(scaled):
            stamp = float((packet.pts or 0) * _TIME_BASE)
            self._feed.add_video(bytes(packet), stamp, time, is_key=packet.is_keyframe)

    def _open(self, name: str, size: Size) -> av.VideoCodecContext:
        codec = cast(av.VideoCodecContext, av.CodecContext.create(name, "w"))
        codec.width, codec.height = size
        codec.pix_fmt, codec.time_base, codec.framerate = "yuv420p", _TIME_BASE, Fraction(round(self._fps))
        codec.gop_size, codec.max_b_frames, codec.thread_count = round(2 * _KEY_SECONDS * self._fps), 0, 1
        codec.colorspace = codec.color_primaries = codec.color_trc = MATRIX_TAGS["bt709"]
        codec.color_range = LIMITED_RANGE_TAG
        max_rate = max(100_000, round(_MAX_BITS_PER_PIXEL * size[0] * size[1] * self._fps))
        if name == SOFTWARE_ENCODER:
            limits = {"crf": "25", "maxrate": str(max_rate), "bufsize": str(2 * max_rate)}
            codec.options = {"preset": "ultrafast", "tune": "zerolatency", "forced-idr": "1", **limits}
        else:
            codec.bit_rate = max_rate // 2
        codec.open()
        return codec

    def _passes_trial(self, name: str, size: Size) -> bool:
        """Drivers garble some sizes without an error, so a pattern has to come back from the software decoder."""
        width, height = size
        stripes = np.where(np.arange(width) // 32 % 2, 200, 40).astype(np.uint8)
        planes = np.concatenate([np.tile(stripes, (height, 1)), np.full((height // 2, width), 128, np.uint8)])
        try:
            encoder, decoder, packets = self._open(name, size), av.CodecContext.create("h264", "r"), []
            for number in range(_TRIAL_FRAMES):
                frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
                frame.pts, frame.time_base = 100 * number, _TIME_BASE
                packets += encoder.encode(frame)
            data = (encoder.extradata or b"") + b"".join(map(bytes, packets))
            parsed = (*decoder.parse(data), *decoder.parse(None), None)
            decoded = [picture for packet in parsed for picture in decoder.decode(packet)]
            return bool(np.abs(decoded[-1].to_ndarray().astype(np.int16) - planes).mean() < _MAX_TRIAL_ERROR)
        except (av.FFmpegError, ValueError, IndexError):
            return False
