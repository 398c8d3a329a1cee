"""Reads picture files as a viewer would show them."""

import re
import warnings
from pathlib import Path

import numpy as np

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.core.files import open_file
from sightd.core.records import Bytes
from sightd.imaging.frames import check_picture_size

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
PICTURE_SUFFIXES = (".jpg", ".jpeg", ".jfif", ".png", ".webp", ".bmp", ".tif", ".tiff")


def is_picture(path: Path) -> bool:
    return path.suffix.lower() in PICTURE_SUFFIXES


def list_pictures(folder: Path) -> list[Path]:
    """A folder's pictures in natural order (2 before 10), without hidden files such as macOS's `._name`."""
    try:
        found = [path for path in folder.iterdir() if is_picture(path) and not path.name.startswith(".")]
    except OSError as cause:
        raise SourceError(f"cannot read {folder}: {cause.strerror}") from None
    if not found:
        raise SourceError(f"{folder} holds no pictures ({', '.join(PICTURE_SUFFIXES)})")
    return sorted(found, key=lambda path: (re.sub(r"\d+", lambda run: run[0].zfill(20), path.name.lower()), path))


def read_picture(path: Path) -> Bytes:
    """Upright 8-bit RGB. What is transparent is white."""
    from PIL import Image, ImageOps, UnidentifiedImageError

    with open_file(path, SourceError) as file, warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(file, formats=_FORMATS)
            check_picture_size(*image.size)
            ImageOps.exif_transpose(image, in_place=True)
            if image.mode.startswith("I"):
                # Pillow's own conversion clips 16-bit grey at 255.
                image = Image.fromarray((np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8))
            if image.has_transparency_data:
                image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
            return np.asarray(image.convert("RGB"))
        except UnidentifiedImageError:
            raise SourceError(f"{path} is not a picture that sightd reads ({', '.join(_FORMATS)})") from None
        except Image.DecompressionBombError:
            raise SourceError(f"{path} has more than the limit of {limits.MAX_PICTURE_PIXELS:,} pixels") from None
        except SourceError as error:
            raise SourceError(f"{path}: {error}") from None
        except (OSError, ValueError, SyntaxError, EOFError) as cause:
            raise SourceError(f"{path} is damaged or cut short: {cause}") from None
