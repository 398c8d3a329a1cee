"""Draws detections, and saves the result as a picture or a video."""

import colorsys
import contextlib
import functools
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Sequence
from fractions import Fraction
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from sightd.core.errors import SightdError, printable
from sightd.core.files import write_atomically
from sightd.core.records import Bytes, Detection

Colour = tuple[int, ...]

_GOLDEN_RATIO = 0.618034
_MILLISECOND = Fraction(1, 1000)


class Pen:
    """Draws on a copy of a picture, with lines and letters to suit its size. A colour may have an opacity."""

    def __init__(self, rgb: Bytes) -> None:
        self.image = Image.fromarray(rgb)
        self.draw = ImageDraw.Draw(self.image, "RGBA")
        self.width = max(2, min(self.image.size) // 250)
        self._font_size = 6 * self.width + 2
        self._font = ImageFont.load_default(self._font_size)
        self.tag_height = self.draw.textbbox((0, 0), "|g", self._font)[3] + self.width

    def tag(self, foot: Sequence[float], text: str, colour: Colour) -> None:
        """Draws a text label above and to the right of `foot`, as far as the picture allows."""
        text, font = f" {printable(text)} ", self._font
        if not text.isascii():
            # Pillow's own font has little more than ASCII.
            font = _wider_font(self._font_size) or font
            text = _without_accents(text) if font is self._font else text
        width = self.draw.textlength(text, font)
        left, top = max(0, min(foot[0], self.image.width - width)), max(0, foot[1] - self.tag_height)
        self.draw.rectangle((left, top, left + width, top + self.tag_height), fill=colour)
        self.draw.text((left, top), text, fill="black", font=font)


@functools.lru_cache(8)
def _wider_font(size: int) -> ImageFont.FreeTypeFont | None:
    try:
        return ImageFont.truetype("DejaVuSans.ttf", size)
    except OSError:
        return None


def _without_accents(text: str) -> str:
    return "".join(char for char in unicodedata.normalize("NFKD", text) if not unicodedata.combining(char))


def distinct_colour(number: int) -> Colour:
    hue = (0.33 + number * _GOLDEN_RATIO) % 1
    return tuple(round(255 * part) for part in colorsys.hsv_to_rgb(hue, 0.65, 1))


def draw_detections(rgb: Bytes, detections: Iterable[Detection]) -> Image.Image:
    pen = Pen(rgb)
    for found in sorted(detections, key=lambda found: found.score):
        colour = distinct_colour(found.class_id)
        pen.draw.rectangle(found.box, outline=colour, width=pen.width)
        pen.tag(found.box[:2], f"{found.label} {found.score:.2f}", colour)
    return pen.image


def save_picture(image: Image.Image, path: Path) -> None:
    """Saves a picture in the format that the path's suffix names."""
    kind = Image.registered_extensions()[path.suffix.lower()]
    with write_atomically(path) as file:
        image.save(file, kind, **({"quality": 90} if kind in ("JPEG", "WEBP") else {}))


@contextlib.contextmanager
def video_writer(path: Path) -> Iterator[Callable[[Image.Image, float], None]]:
    """Yields a function that appends a picture, shown at that many seconds, to an MP4 file."""
    try:
        with write_atomically(path) as file, av.open(f"file:{file.name}", "w", format="mp4") as container:
            codec = "libx264" if "libx264" in av.codecs_available else "mpeg4"
            stream = container.add_stream(codec, options={"preset": "veryfast"})
            assert isinstance(stream, av.VideoStream)
            encoder = stream.codec_context
            encoder.time_base = stream.time_base = _MILLISECOND
            last_tick = -1

            def append(image: Image.Image, seconds: float) -> None:
                nonlocal last_tick
                if last_tick < 0:
                    # 4:2:0 needs even sides.
                    encoder.width, encoder.height = (side + side % 2 for side in image.size)
                frame = av.VideoFrame.from_image(image)  # type: ignore[no-untyped-call]
                frame.pts = last_tick = max(last_tick + 1, round(seconds / _MILLISECOND))
                frame.time_base = _MILLISECOND
                container.mux(stream.encode(frame))

            yield append
            container.mux(stream.encode(None))
    except av.FFmpegError as cause:
        raise SightdError(f"cannot write {path}: {cause.strerror}") from None
