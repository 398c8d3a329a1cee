"""Reads picture files as a viewer would show them."""

import contextlib
import re
import struct
import warnings
from pathlib import Path
from typing import IO, TYPE_CHECKING

import numpy as np

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.core.records import Bytes
from sightd.imaging.deep_pictures import decode_deep, to_eight_bits
from sightd.imaging.frames import check_picture_size, set_upright

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".avif", ".heic", ".heif", ".bmp", ".tif", ".tiff")
DAMAGE = (OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error)
"""What Pillow's readers raise for a damaged file."""
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "BMP", "TIFF")
_HEIF = re.compile(rb"....ftyp(hei[cxms]|hev[cxms]|mif1(?!.*avif)|msf1(?!.*avis))", re.DOTALL)
# FFmpeg's decoders for what Pillow cannot open, such as a 12-bit JPEG or a TIFF of floating-point colours.
_CODECS = {b"\xff\xd8\xff": "mjpeg", b"II*": "tiff", b"MM\0": "tiff"}
_PNG_DEPTH_BYTE, _TIFF_DEPTH_TAG = 24, 0x0102
_MAX_HIGH_BYTE_OF_14_BITS = 63
_ORIENTATION_TAG = 0x0112
# EXIF's orientations: whether to mirror, and then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def list_pictures(folder: Path) -> list[Path]:
    """Lists a folder's pictures in natural order (2 before 10), without hidden files such as macOS's `._name`."""
    try:
        found = [path for path in folder.iterdir() if is_picture(path) and not path.name.startswith(".")]
    except OSError as cause:
        raise SourceError(f"cannot read {folder}: {cause.strerror}") from None
    if not found:
        raise SourceError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)})")
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(20), path.name.lower()), path))


def read_picture(path: Path) -> Bytes:
    """Reads a picture as upright 8-bit RGB, on white where it is transparent."""
    with open_file(path, SourceError) as file:
        return decode_picture(file, str(path))


def decode_picture(file: IO[bytes], name: str) -> Bytes:
    from PIL import Image, UnidentifiedImageError

    with warnings.catch_warnings(action="ignore"):
        try:
            image = _open_any(file)
            check_picture_size(*image.size)
            image = load_eight_bits(image, file)
            mirrored, turns = _orientation(image)
            return np.ascontiguousarray(set_upright(np.asarray(on_white(image)), turns, mirrored=mirrored))
        except UnidentifiedImageError:
            raise SourceError(f"{name} is not a picture that sightd reads ({', '.join(_FORMATS)})") from None
        except Image.DecompressionBombError:
            raise SourceError(f"{name} has more than the limit of {limits.MAX_PICTURE_PIXELS:,} pixels") from None
        except SourceError as error:
            raise SourceError(f"{name}: {error}") from None
        except DAMAGE as cause:
            raise SourceError(f"{name} is damaged or cut short: {str(cause).strip()}") from None


def open_picture(file: IO[bytes], formats: tuple[str, ...]) -> "PillowImage":
    """Reads only the header. HEIC's library is large, so it is loaded when such a file comes."""
    from PIL import Image

    if not _HEIF.match(_start_of(file, 32)):
        return Image.open(file, formats=[name for name in formats if name != "HEIF"])
    try:
        from pillow_heif import register_heif_opener
    except ImportError:
        raise SourceError('reading HEIC needs an extra: run "pip install pillow-heif"') from None
    register_heif_opener()
    return Image.open(file, formats=["HEIF"])


def load_eight_bits(image: "PillowImage", file: IO[bytes]) -> "PillowImage":
    """Decodes an open picture. What is left to turn stays in its EXIF: Pillow sets a TIFF upright as it loads."""
    from PIL import Image

    codec = _codec_if_deep(image, file)
    stored_orientation = image.getexif().get(_ORIENTATION_TAG, 1) if codec == "tiff" else None
    image.load()
    if image.mode.startswith(("I", "F")):
        reduced, stored_orientation = Image.fromarray(to_eight_bits(np.asarray(image))), None
    elif codec and np.max(image.getextrema()[:3]) <= _MAX_HIGH_BYTE_OF_14_BITS:
        reduced = Image.fromarray(decode_deep(_start_of(file), codec, limits.MAX_PICTURE_PIXELS))
    else:
        return image
    with contextlib.suppress(*DAMAGE):
        reduced.getexif()[_ORIENTATION_TAG] = stored_orientation or image.getexif().get(_ORIENTATION_TAG, 1)
    return reduced


def _codec_if_deep(image: "PillowImage", file: IO[bytes]) -> str | None:
    """Of 16-bit colours Pillow keeps the high byte, which is too little if they do not use all of their bits."""
    if image.format == "PNG" and _start_of(file, _PNG_DEPTH_BYTE + 1)[-1] > 8:
        return "png"
    if image.format == "TIFF" and image.mode.startswith("RGB") and np.max(image.getexif()[_TIFF_DEPTH_TAG]) > 8:
        return "tiff"
    return None


def on_white(image: "PillowImage") -> "PillowImage":
    """Converts to RGB."""
    from PIL import Image

    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _open_any(file: IO[bytes]) -> "PillowImage":
    from PIL import Image, UnidentifiedImageError

    try:
        return open_picture(file, _FORMATS)
    except UnidentifiedImageError:
        if codec := _CODECS.get(_start_of(file, 3)):
            with contextlib.suppress(SourceError):
                return Image.fromarray(decode_deep(_start_of(file), codec, limits.MAX_PICTURE_PIXELS))
        raise


def _start_of(file: IO[bytes], size: int = -1) -> bytes:
    file.seek(0)
    return file.read(size)


def _orientation(image: "PillowImage") -> tuple[bool, int]:
    """Reads only the orientation tag, since cameras and editors write faulty EXIF beside sound pixels."""
    try:
        return _ORIENTATIONS.get(image.getexif().get(_ORIENTATION_TAG, 1), (False, 0))
    except DAMAGE:
        return False, 0
