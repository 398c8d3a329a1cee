"""Makes a clip harder in ways that change nothing about who comes. Each is seeded."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from fractions import Fraction

import av
import numpy as np
from PIL import Image, ImageDraw

from sightd.core.records import Bytes, TimedFrame
from sightd.daemon.tools.scoring import Variation
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.scaler import Scaler

Paint = Callable[[Bytes, float, np.random.Generator], Bytes]
"""Takes an RGB picture and its time."""


def painted(paint: Paint) -> Variation:
    def vary(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
        scaler, random = Scaler(), np.random.default_rng(0)
        for timed in frames:
            rgb = scaler.scale(timed.frame, timed.frame.format.upright_size)
            yield replace(timed, frame=frame_from_rgb(np.ascontiguousarray(paint(rgb, timed.time, random))))

    return vary


def _mapped(rgb: Bytes, levels: np.ndarray, noise: int, random: np.random.Generator) -> Bytes:
    grain = random.integers(0, 2 * noise + 1, (*rgb.shape[:2], 1), np.uint8)
    return np.clip(levels - noise, 0, 255 - 2 * noise).astype(np.uint8).take(rgb) + grain


def dusk(rgb: Bytes, time: float, random: np.random.Generator) -> Bytes:
    """The light falls to 30% within 10 s, under the sensor's noise."""
    return _mapped(rgb, np.arange(256) * max(0.3, 1 - 0.07 * time), 4, random)


def infrared(rgb: Bytes, time: float, random: np.random.Generator) -> Bytes:
    """After 3 s the picture turns grey, and red and dark things turn bright."""
    return rgb if time < 3 else _mapped(rgb[..., :1], 220 * (np.arange(256) / 255) ** 0.7, 4, random).repeat(3, 2)


def sweeping_light(rgb: Bytes, time: float, _: np.random.Generator) -> Bytes:
    """A beam, like a headlamp's, crosses a dim view every 4 s."""
    across = np.linspace(0, 1, rgb.shape[1]) - (time / 2 % 2 - 0.5)
    gain = 77 + 128 * np.exp(-((across / 0.12) ** 2))
    return np.minimum(rgb * gain.astype(np.uint16)[:, None] >> 7, 255).astype(np.uint8)


def rain(rgb: Bytes, _: float, random: np.random.Generator) -> Bytes:
    image, (height, width) = Image.fromarray(rgb), rgb.shape[:2]
    draw = ImageDraw.Draw(image, "RGBA")
    for x, y, length in (random.random((150, 3)) * (width, height, height / 10)).tolist():
        draw.line((x, y, x + length / 5, y + length), (230, 230, 230, 110), max(1, width // 400))
    return np.asarray(image)


def shake(rgb: Bytes, _: float, random: np.random.Generator) -> Bytes:
    """The camera trembles by up to 1% of the view each way."""
    height, width = rgb.shape[:2]
    down, across = 2 * (height // 100), 2 * (width // 100)
    top, left = random.integers(0, (down + 1, across + 1))
    return rgb[top : top + height - down, left : left + width - across]


def compressed(frames: Iterable[TimedFrame]) -> Iterator[TimedFrame]:
    """H.264 at a quantiser of 40."""
    encoder, decoder, scaler = av.CodecContext.create("libx264", "w"), av.CodecContext.create("h264", "r"), Scaler()
    encoder.options = {"qp": "40", "preset": "superfast", "tune": "zerolatency", "g": "10", "threads": "1"}
    encoder.pix_fmt, encoder.time_base = "yuv420p", Fraction(1, 5)
    for count, timed in enumerate(frames):
        width, height = (side // 2 * 2 for side in timed.frame.format.upright_size)
        if not count:
            encoder.width, encoder.height = width, height
        picture = av.VideoFrame.from_ndarray(scaler.scale(timed.frame, (width, height)), "rgb24")
        picture.pts = count
        for packet in encoder.encode(picture):
            yield from (replace(timed, frame=frame_from_av(decoded)) for decoded in decoder.decode(packet))


VARIATIONS: dict[str, Variation] = {
    "none": lambda frames: frames,
    "dusk": painted(dusk),
    "infrared": painted(infrared),
    "sweeping-light": painted(sweeping_light),
    "rain": painted(rain),
    "shake": painted(shake),
    "compressed": compressed,
    "mirrored": painted(lambda rgb, *_: rgb[:, ::-1]),
}
