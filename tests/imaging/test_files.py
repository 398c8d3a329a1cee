import gc
import struct
import zlib

import av
import numpy as np
import pytest
from PIL import Image, ImageOps

from sightd import SightdError
from sightd.imaging.pictures import list_pictures, read_picture
from sightd.imaging.scaler import Scaler
from sightd.imaging.video import read_video
from tests.support.toy import scene, write_video

RGB = scene("green", 0, 1)
GREY = np.repeat(np.arange(0, 256, 2, dtype=np.uint8)[None], 16, axis=0)


def assert_looks_like(found, expected):
    assert found.shape == expected.shape
    assert found.dtype == np.uint8
    assert np.abs(found.astype(int) - expected).mean() < 1


def upright(timed):
    return Scaler().scale(timed.frame, timed.frame.format.upright_size)


@pytest.mark.parametrize(
    ("name", "mode"),
    [("a.jpg", "RGB"), ("a.JPEG", "CMYK"), ("a.png", "RGB"), ("a.png", "RGBA"), ("a.png", "P"), ("a.webp", "RGB"),
     ("a.webp", "RGBA"), ("a.bmp", "RGB"), ("été 100%: a.tif", "CMYK")],
)  # fmt: skip
def test_every_kind_of_picture_gives_the_same_pixels(name, mode, tmp_path):
    Image.fromarray(RGB).convert(mode).save(tmp_path / name, **({} if ".tif" in name else {"quality": 100}))
    assert_looks_like(read_picture(tmp_path / name), RGB)


@pytest.mark.parametrize(
    "image",
    [Image.fromarray(GREY), Image.fromarray(GREY).convert("LA"), Image.fromarray(GREY.astype(np.uint16) * 257)],
    ids=["8-bit", "with-alpha", "16-bit"],
)
def test_grey_pictures(image, tmp_path):
    image.save(tmp_path / "grey.png")
    np.testing.assert_array_equal(read_picture(tmp_path / "grey.png"), np.dstack([GREY] * 3))


def test_what_is_transparent_is_white(tmp_path):
    Image.new("RGBA", (4, 4), (255, 0, 0, 0)).save(tmp_path / "clear.png")
    assert (read_picture(tmp_path / "clear.png") == 255).all()


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif"])
@pytest.mark.parametrize("orientation", range(10))
def test_exif_orientation_as_pillow_reads_it(orientation, suffix, tmp_path):
    image = Image.fromarray(RGB)
    image.getexif()[0x0112] = orientation
    image.save(tmp_path / f"a.{suffix}", exif=image.getexif(), **({} if suffix == "tif" else {"quality": 100}))
    assert_looks_like(read_picture(tmp_path / f"a.{suffix}"), np.asarray(ImageOps.exif_transpose(image)))


def test_faulty_exif_does_not_spoil_a_sound_picture(tmp_path):
    # Orientation 6, and a resolution stored as text.
    tags = struct.pack("<HHHIHHHHI4sI", 2, 0x0112, 3, 1, 6, 0, 0x011A, 2, 3, b"72\0\0", 0)
    Image.fromarray(np.rot90(RGB)).save(tmp_path / "a.jpg", exif=b"Exif\0\0II*\0\x08\0\0\0" + tags, quality=100)
    assert_looks_like(read_picture(tmp_path / "a.jpg"), RGB)
    Image.fromarray(RGB).save(tmp_path / "a.png", exif=b"junk" * 9)
    assert_looks_like(read_picture(tmp_path / "a.png"), RGB)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp"])
def test_a_picture_cut_anywhere_is_refused(suffix, tmp_path):
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.random.default_rng(0).integers(0, 255, (32, 32, 3), np.uint8)).save(path)
    whole = path.read_bytes()
    for length in range(0, len(whole) - 40, 23):
        path.write_bytes(whole[:length])
        with pytest.raises(SightdError, match=rf"a\.{suffix} is (not a picture|damaged or cut short)"):
            read_picture(path)


@pytest.mark.parametrize("side", [9000, 60000])
def test_a_huge_picture_is_refused_from_its_header(side, tmp_path):
    Image.new("L", (1, 1)).save(tmp_path / "huge.png")
    data = (tmp_path / "huge.png").read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + data[24:29]
    (tmp_path / "huge.png").write_bytes(data[:12] + header + struct.pack(">I", zlib.crc32(header)) + data[33:])
    with pytest.raises(SightdError, match=r"huge\.png.*67,108,864 pixels"):
        read_picture(tmp_path / "huge.png")


def test_a_folder_is_listed_in_natural_order_without_clutter(tmp_path):
    for name in ("10.png", "2.JPG", "._2.JPG", "Thumbs.db", "notes.txt", "1.webp"):
        (tmp_path / name).touch()
    assert [path.name for path in list_pictures(tmp_path)] == ["1.webp", "2.JPG", "10.png"]


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, -90])
def test_a_videos_rotation_tag(degrees, mirrored, tmp_path):
    """The tag means: turn anticlockwise, then mirror."""
    stored = np.rot90(RGB[:, ::-1] if mirrored else RGB, -degrees // 90).copy()
    (timed,) = read_video(write_video(tmp_path / "phone.mp4", [stored], rotation=degrees, mirrored=mirrored))
    assert_looks_like(upright(timed), RGB)


@pytest.mark.parametrize(
    ("name", "codec", "pixels"),
    [("à 12:30 (50%d).mp4", "libx264", "yuv420p"), ("a.mkv", "libx264", "yuv420p10le"), ("a.avi", "mjpeg", "yuvj422p"),
     ("a.h264", "libx264", "yuv420p"), ("a.ts", "libx264", "yuv420p"), ("raw.avi", "rawvideo", "bgr24")],
)  # fmt: skip
def test_every_kind_of_video_gives_the_same_pixels_and_times(name, codec, pixels, tmp_path, caplog):
    frames = list(read_video(write_video(tmp_path / name, [RGB] * 5, rate=10, codec=codec, pixels=pixels)))
    assert [timed.offset for timed in frames] == pytest.approx([0, 0.1, 0.2, 0.3, 0.4])
    assert_looks_like(upright(frames[-1]), RGB)
    assert not caplog.text


def test_a_change_of_size_in_mid_stream(tmp_path):
    clips = [
        write_video(tmp_path / "part.h264", [scene(size=size)] * 2).read_bytes() for size in ((640, 360), (320, 240))
    ]
    (tmp_path / "joined.h264").write_bytes(b"".join(clips))
    sizes = [timed.frame.format.upright_size for timed in read_video(tmp_path / "joined.h264")]
    assert sizes == [(640, 360), (640, 360), (320, 240), (320, 240)]


def test_decoded_frames_are_freed_without_the_collector(tmp_path):
    path = write_video(tmp_path / "a.mp4", [RGB] * 40, rotation=90)
    gc.collect()
    gc.disable()
    try:
        assert sum(1 for _ in read_video(path)) == 40
        assert sum(type(value) is av.VideoFrame for value in gc.get_objects()) < 5
    finally:
        gc.enable()


def test_files_that_are_no_video(tmp_path):
    whole = write_video(tmp_path / "a.mp4", [RGB] * 5).read_bytes()
    for name, content in (("cut.mp4", whole[: len(whole) // 2]), ("empty.mp4", b""), ("notes.txt", b"words\n" * 900)):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(SightdError, match=f"{name} (is not a video|holds no video)"):
            list(read_video(tmp_path / name))


def test_a_video_whose_tags_are_not_utf8(tmp_path):
    path = write_video(tmp_path / "a.avi", [RGB] * 2, codec="mpeg4")
    assert b"Lavf" in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(b"Lavf", "Café".encode("latin-1")))
    assert len(list(read_video(path))) == 2
