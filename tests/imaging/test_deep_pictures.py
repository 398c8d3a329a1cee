"""Pictures of other formats, depths and ranges give the pixels of their plain twins, read or posted."""

import io
import sys

import cv2
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from sightd import SightdError
from sightd.imaging.drawing import save_picture
from sightd.imaging.pictures import read_picture
from sightd.plugins.outputs.deepstack.posted_picture import decode_picture

RAMP = np.tile(np.linspace(0, 1, 64), (32, 1))
COLOURS = np.dstack([RAMP, RAMP[:, ::-1], RAMP * np.linspace(0, 1, 32)[:, None]])
RANGES = [
    *((np.uint16, 0, white) for white in (255, 1023, 4095, 16_383, 65_535)),
    (np.uint16, 7000, 7600),
    (np.float32, 0, 1),
    (np.float32, 0, 255),
    (np.float32, -12.5, 37),
    (np.float32, -30, 2),
    (np.int16, -1000, 3000),
    (np.int32, 0, 2**31 - 1),
]


def difference(found, levels):
    return np.abs(found - 255 * np.atleast_3d(levels)).mean()


def posted(path):
    return decode_picture(path.read_bytes(), (64, 64)).frame.planes[0].reshape(32, 64, 3)


@pytest.mark.parametrize(("dtype", "black", "white"), RANGES)
def test_grey_of_any_depth_and_range(dtype, black, white, tmp_path):
    cv2.imwrite(str(tmp_path / "a.tif"), (black + RAMP * (white - black)).astype(dtype))
    assert difference(read_picture(tmp_path / "a.tif"), RAMP) < 1


@pytest.mark.parametrize("levels", [RAMP, COLOURS], ids=["grey", "colour"])
@pytest.mark.parametrize("white", [1023, 4095, 65_535])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_sensors_bits_in_a_16_bit_file(levels, white, suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    cv2.imwrite(str(path), np.atleast_3d(levels * white).astype(np.uint16)[..., ::-1])
    assert difference(read_picture(path), levels) < 1
    assert suffix == "tif" or difference(posted(path), levels) < 1


@pytest.mark.parametrize("white", [1, 255])
def test_floating_point_colours(white, tmp_path):
    cv2.imwrite(
        str(tmp_path / "a.tif"), white * COLOURS.astype(np.float32)[..., ::-1], [cv2.IMWRITE_TIFF_COMPRESSION, 1]
    )
    assert difference(read_picture(tmp_path / "a.tif"), COLOURS) < 1


def test_a_dark_picture_stays_dark_and_values_that_are_no_numbers_spoil_nothing(tmp_path):
    dark = (RAMP * 40).astype(np.uint8)
    Image.fromarray(dark.astype(np.uint16) * 257).save(tmp_path / "dark.png")
    assert np.array_equal(read_picture(tmp_path / "dark.png")[..., 0], dark)
    holed = RAMP.astype(np.float32)
    holed[0, :3] = np.nan, np.inf, -np.inf
    Image.fromarray(holed).save(tmp_path / "holed.tif")
    assert difference(read_picture(tmp_path / "holed.tif")[1:], RAMP[1:]) < 1


def test_a_16_bit_picture_keeps_its_transparency_and_is_refused_when_cut(tmp_path):
    path, opacity = tmp_path / "a.png", np.repeat([0, 65_535], 1024).reshape(32, 64)
    cv2.imwrite(str(path), np.dstack([COLOURS[..., ::-1] * 4095, opacity]).astype(np.uint16))
    assert read_picture(path)[:16].min() == 255
    assert difference(read_picture(path)[16:], COLOURS[16:]) < 1
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(SightdError, match="cut short"):
        read_picture(path)


@pytest.mark.parametrize("suffix", ["avif", "heic"])
def test_a_phones_photo_is_read_upright_drawn_and_refused_when_cut(suffix, tmp_path):
    pillow_heif.register_heif_opener()
    path, image = tmp_path / f"a.{suffix}", Image.fromarray(np.rot90(COLOURS * 255).astype(np.uint8))
    image.getexif()[0x0112] = 6
    image.save(path, quality=95, exif=image.getexif().tobytes())
    assert difference(read_picture(path), COLOURS) < 3
    assert difference(posted(path), COLOURS) < 3
    save_picture(Image.fromarray(read_picture(path)), path)
    assert difference(read_picture(path), COLOURS) < 5
    path.write_bytes(path.read_bytes()[:-40])
    with pytest.raises(SightdError, match=r"cut short|not a picture"):
        read_picture(path)


def test_a_10_bit_heic_and_one_without_its_library(tmp_path, monkeypatch):
    data = io.BytesIO()
    pillow_heif.encode("RGB;16", (64, 32), (COLOURS * 65_535).astype(np.uint16).tobytes(), data, quality=95)
    (tmp_path / "a.heic").write_bytes(data.getvalue())
    assert difference(read_picture(tmp_path / "a.heic"), COLOURS) < 3
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(SightdError, match=r"a\.heic: .*pip install pillow-heif"):
        read_picture(tmp_path / "a.heic")


@pytest.mark.parametrize("lamp", [1.5, 8, 40, 5000])
def test_a_highlight_beyond_white_leaves_the_rest_as_it_is(lamp, tmp_path):
    levels = np.arange(256).reshape(16, 16)
    Image.fromarray(np.where(levels == 255, lamp, levels / 255).astype(np.float32)).save(tmp_path / "a.tif")
    assert np.array_equal(read_picture(tmp_path / "a.tif")[..., 0], levels)
