"""Reads picture files as a viewer would show them."""

import re
import struct
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.core.records import Bytes
from sightd.imaging.frames import check_picture_size, set_upright

if TYPE_CHECKING:
    from PIL.Image import Image as PillowImage

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")
# These are listed to be refused by name. Skipped, they would go unnoticed; as video, only one tile is read.
_UNSUPPORTED_SUFFIXES = (".heic", ".heif", ".avif")
_ORIENTATION_TAG = 0x0112
# EXIF's orientations: whether to mirror, and then how many quarter turns anticlockwise.
_ORIENTATIONS = {2: (True, 0), 3: (False, 2), 4: (True, 2), 5: (True, 1), 6: (False, 3), 7: (True, 3), 8: (False, 1)}


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in (*PICTURE_SUFFIXES, *_UNSUPPORTED_SUFFIXES)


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
    from PIL import Image, UnidentifiedImageError

    with open_file(path, SourceError) as file, warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(file, formats=_FORMATS)
            check_picture_size(*image.size)
            if image.format == "TIFF" and image.mode in ("F", "I"):
                raise SourceError("its 32-bit or signed values have no fixed range; save it with 8 or 16 bits")
            # Load first, because Pillow sets a TIFF upright as it loads, and then drops the tag.
            image.load()
            mirrored, turns = _orientation(image)
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit grey at 255.
                image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            rgb = np.asarray(image.convert("RGB"))
            return np.ascontiguousarray(set_upright(rgb, turns, mirrored=mirrored))
        except UnidentifiedImageError:
            raise SourceError(f"{path} is not a picture that sightd reads ({', '.join(_FORMATS)})") from None
        except Image.DecompressionBombError:
            raise SourceError(f"{path} has more than the limit of {limits.MAX_PICTURE_PIXELS:,} pixels") from None
        except SourceError as error:
            raise SourceError(f"{path}: {error}") from None
        except (OSError, ValueError, SyntaxError, EOFError, TypeError, struct.error) as cause:
            raise SourceError(f"{path} is damaged or cut short: {cause}") from None


def _orientation(image: "PillowImage") -> tuple[bool, int]:
    """Reads only the orientation tag, since cameras and editors write faulty EXIF beside sound pixels."""
    try:
        return _ORIENTATIONS.get(image.getexif().get(_ORIENTATION_TAG, 1), (False, 0))
    except (OSError, ValueError, SyntaxError, TypeError, struct.error):
        return False, 0
