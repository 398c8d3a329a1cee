"""Decodes a picture that a caller posted, no larger than the network can use."""

import io
from dataclasses import dataclass

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from sightd.core.errors import SourceError
from sightd.core.records import Box, Frame, Rectangle, Size
from sightd.imaging.frames import check_picture_size, frame_from_rgb
from sightd.imaging.letterbox import fit_size, place
from sightd.imaging.pictures import DAMAGE, load_eight_bits, on_white, open_picture

MAX_JPEG_PIXELS = 36_000_000
MAX_OTHER_PIXELS = 4096 * 4096
MAX_MEGABYTES = 80
"""What the process that decodes may take."""

_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP")
# EXIF's orientations, by what sets them upright: a flip of x, a flip of y, and then a swap of the two.
_FLIPS_X, _FLIPS_Y, _SWAPS = (2, 3, 7, 8), (3, 4, 6, 7), (5, 6, 7, 8)


@dataclass(frozen=True)
class PostedPicture:
    frame: Frame
    """Upright, and as the network takes it unless it was posted smaller."""
    size: Size
    orientation: int

    def posted_box(self, box: Box) -> Rectangle:
        """In the pixels as they are stored, since callers draw on them without reading EXIF, as DeepStack does."""
        across, down = self.frame.format.upright_size
        left, top, right, bottom = box[0] / across, box[1] / down, box[2] / across, box[3] / down
        if self.orientation in _SWAPS:
            left, top, right, bottom = top, left, bottom, right
        if self.orientation in _FLIPS_X:
            left, right = 1 - right, 1 - left
        if self.orientation in _FLIPS_Y:
            top, bottom = 1 - bottom, 1 - top
        (x0, x1), (y0, y1) = _span(left, right, self.size[0]), _span(top, bottom, self.size[1])
        return x0, y0, x1, y1


def _span(start: float, end: float, side: int) -> tuple[int, int]:
    first = min(max(round(start * side), 0), side - 1)
    return first, min(max(round(end * side), first + 1), side)


def decode_picture(data: bytes, network: Size, *, letterbox: bool = False) -> PostedPicture:
    try:
        return _decode(io.BytesIO(data), network, letterbox)
    except UnidentifiedImageError:
        raise SourceError(f"the image is not a picture that sightd reads ({', '.join(_FORMATS)})") from None
    except Image.DecompressionBombError:
        raise SourceError(f"the image has more than the limit of {MAX_JPEG_PIXELS:,} pixels") from None
    except MemoryError:
        raise SourceError(f"the image takes more than the limit of {MAX_MEGABYTES} MB to decode") from None
    except DAMAGE as cause:
        # libjpeg and libwebp report a lack of memory as they do damage.
        problem = f"is damaged, is cut short, or takes more than the limit of {MAX_MEGABYTES} MB to decode"
        raise SourceError(f"the image {problem}: {cause}") from None


def _decode(file: io.BytesIO, network: Size, letterbox: bool) -> PostedPicture:
    image = open_picture(file, _FORMATS)
    width, height = image.size
    max_pixels = MAX_JPEG_PIXELS if image.format in ("JPEG", "MPO") else MAX_OTHER_PIXELS
    if width * height > max_pixels:
        raise SourceError(f"the image is {width}x{height}; the limit for {image.format} is {max_pixels:,} pixels")
    check_picture_size(width, height)
    # By the network's long side either way, since EXIF may yet turn the picture.
    side = max(network)
    needed = fit_size(image.size, side, (1, 1)) if letterbox else (side, side)
    # A JPEG decodes at a half, a quarter or an eighth of its size in less time.
    drafted = image.draft("RGB", needed)
    image = load_eight_bits(image, file)
    orientation, image = _orientation(image), on_white(image)
    # Scaled here, as the event loop copies the frame, and the engine has other work.
    canvas = (network[1], network[0]) if orientation in _SWAPS else network
    placed = place((width, height), canvas, "letterbox" if letterbox else "stretch")
    size = min(placed.width, width), min(placed.height, height)
    image = image.resize(size, Image.Resampling.BILINEAR, drafted[1] if drafted else None, reducing_gap=1.0)
    rgb = np.asarray(image)[:: -1 if orientation in _FLIPS_Y else 1, :: -1 if orientation in _FLIPS_X else 1]
    upright = np.ascontiguousarray(rgb.swapaxes(0, 1) if orientation in _SWAPS else rgb)
    return PostedPicture(frame_from_rgb(upright), (width, height), orientation)


def _orientation(image: Image.Image) -> int:
    """Cameras write faulty EXIF beside pixels that are sound."""
    try:
        return int(image.getexif().get(ExifTags.Base.Orientation, 1))
    except DAMAGE:
        return 1
