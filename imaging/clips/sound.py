"""A clip's sound, as AAC. Most cameras send G.711, which no browser plays from an MP4."""

import contextlib
from fractions import Fraction
from typing import cast

import av
import numpy as np
from av.container import OutputContainer

from sightd.imaging.clips.feed import padded_packet
from sightd.imaging.clips.ring import SoundFormat

_RATE, _BIT_RATE = 32_000, 48_000
_MAX_DRIFT = 0.25


class SoundTrack:
    """Its samples follow each other. Silence is put in, or a packet left out, when they drift from the video."""

    def __init__(self, container: OutputContainer) -> None:
        self._container = container
        self._stream = container.add_stream("aac", _RATE, layout="mono", bit_rate=_BIT_RATE)
        self._format: SoundFormat | None = None
        self._samples = 0

    def add(self, sound: SoundFormat, data: bytes, time: float) -> None:
        if time < max(0.0, self._samples / _RATE - _MAX_DRIFT):
            return
        if not self._samples or time > self._samples / _RATE + _MAX_DRIFT:
            self.fill_until(time)
        frames = []
        # Sound that does not decode must not cost the video.
        with contextlib.suppress(av.FFmpegError, ValueError):
            if sound != self._format:
                self._open_decoder(sound)
            frames = [new for old in self._decoder.decode(padded_packet(data)) for new in self._resampler.resample(old)]
        for frame in frames:
            self._encode(frame)

    def fill_until(self, time: float) -> None:
        while (missing := min(round(time * _RATE) - self._samples, _RATE)) > 0:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, missing), np.float32), "fltp", "mono")
            silence.sample_rate = _RATE
            self._encode(silence)

    def finish(self, time: float) -> None:
        self.fill_until(time)
        self._container.mux(self._stream.encode(None))

    def _open_decoder(self, sound: SoundFormat) -> None:
        self._decoder = decoder = cast(av.AudioCodecContext, av.CodecContext.create(sound.codec, "r"))
        decoder.sample_rate, decoder.layout, decoder.extradata = (
            sound.rate,
            av.AudioLayout(sound.layout),
            sound.extradata,
        )
        self._format, self._resampler = sound, av.AudioResampler("fltp", "mono", _RATE)

    def _encode(self, frame: av.AudioFrame) -> None:
        frame.pts, frame.time_base = self._samples, Fraction(1, _RATE)
        self._samples += frame.samples
        self._container.mux(self._stream.encode(frame))
