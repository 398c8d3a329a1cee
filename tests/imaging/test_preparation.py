import itertools
import math
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from sightd import SightdError
from sightd.backends.native.pixel_kernels import fastest_pixel_kernels
from sightd.core.preparation import Preparation
from sightd.core.records import PIXEL_FORMATS, Frame
from sightd.imaging.dewarp import CylinderView
from sightd.imaging.frames import frame_from_av, frame_from_rgb, set_upright
from sightd.imaging.pixel_kernels import MAX_MESH_PIXELS, MESH_CELL, MESH_UNIT, NumpyPixelKernels
from sightd.imaging.preparation import Preparer
from sightd.imaging.scaler import Scaler
from tests.support.needs import native
from tests.support.toy import scene

SMOOTH = np.asarray(
    Image.fromarray(np.random.default_rng(0).integers(30, 226, (4, 6, 3), np.uint8)).resize((192, 128), Image.BILINEAR)
)


def shown(frame, **options):
    prepared = Preparer(Preparation(**options), fastest_pixel_kernels).prepare(frame)
    return Scaler().scale(prepared, prepared.format.upright_size).astype(int)


def tagged(frame, **tags):
    return Frame(replace(frame.format, **tags), frame.planes)


def in_format(rgb, pixels):
    picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), "rgb24")
    is_yuv = pixels.startswith(("yu", "uy", "nv"))
    return frame_from_av(picture.reformat(format=pixels, dst_colorspace="ITU709", dst_color_range=1 if is_yuv else 2))


def test_the_cameras_turn_and_flips_follow_the_frames_own_tags():
    stored, either = SMOOTH[::16, ::16].copy(), (False, True)
    for turns, mirrored, rotation, hflip, vflip in itertools.product(
        range(4), either, (0, 90, 180, 270), either, either
    ):
        upright = Image.fromarray(set_upright(stored, turns, mirrored=mirrored)).rotate(-rotation, expand=True)
        frame = tagged(frame_from_rgb(stored), quarter_turns=turns, mirrored=mirrored)
        expected = np.asarray(upright)[:: -1 if vflip else 1, :: -1 if hflip else 1]
        assert np.array_equal(shown(frame, rotation=rotation, hflip=hflip, vflip=vflip), expected)


@pytest.mark.parametrize("pixels", PIXEL_FORMATS)
def test_pixels_are_made_square_and_keep_their_colours(pixels):
    whole = shown(in_format(SMOOTH, pixels))
    narrow, low = (
        in_format(np.asarray(Image.fromarray(SMOOTH).resize(size)), pixels) for size in ((96, 128), (192, 64))
    )
    assert np.abs(shown(tagged(narrow, pixel_aspect=2.0)) - whole).mean() < 2.5
    assert np.abs(shown(tagged(low, pixel_aspect=0.5), rotation=90) - np.rot90(whole, -1)).mean() < 2.5
    assert shown(narrow, pixel_aspect=2).shape == (128, 192, 3)
    assert shown(tagged(narrow, pixel_aspect=2.0), pixel_aspect=1).shape == (128, 96, 3)


def posts_through_a_fisheye(size, fov, tilt, azimuths):
    """Vertical posts around a camera that looks down, drawn by OpenCV's own model of such a lens."""
    focal, picture = size[0] / math.radians(fov), np.zeros((size[1], size[0], 3), np.uint8)
    lens = np.array([[focal, 0, size[0] / 2 - 0.5], [0, focal, size[1] / 2 - 0.5], [0, 0, 1]])
    top = math.tan(math.radians(tilt / 2 - 15))
    for azimuth in np.radians(azimuths):
        post = np.array([[[math.sin(azimuth), drop, math.cos(azimuth)] for drop in np.linspace(top, top + 0.6, 30)]])
        points, _ = cv2.fisheye.projectPoints(post, np.radians([tilt, 0, 0]), np.zeros(3), lens, np.zeros(4))
        cv2.polylines(picture, np.rint(16 * points).astype(np.int32), False, (255,) * 3, 2, cv2.LINE_AA, 4)
    return picture


@pytest.mark.parametrize(
    ("size", "fov", "tilt", "azimuths"),
    [((480, 270), 150, 0, (-60, 0, 60)), ((480, 270), 140, 30, (-60, 0, 60)), ((360, 360), 190, 90, (-140, 20, 90))],
)
def test_posts_at_the_edges_stand_upright(size, fov, tilt, azimuths):
    def columns_of_posts(picture):
        return np.flatnonzero((picture[..., 0] > 128).any(axis=0))

    bent = posts_through_a_fisheye(size, fov, tilt, azimuths)
    straight = shown(frame_from_rgb(bent), dewarp=fov, tilt=tilt)
    assert len(columns_of_posts(bent)) > 3 * 6
    posts = np.split(columns := columns_of_posts(straight), np.flatnonzero(np.diff(columns) > 1) + 1)
    assert [len(post) <= 6 for post in posts] == [True] * 3
    # Equal angles are equal distances, from left to right.
    left, middle, right = (post.mean() for post in posts)
    assert (middle - left) / (right - left) == pytest.approx(np.diff(azimuths)[0] / np.ptp(azimuths), abs=0.01)
    assert straight.size <= 1.02 * bent.size


@pytest.mark.parametrize(("fov", "tilt"), [(60, 0), (120, 20), (170, 0), (100, -20)])
def test_straightening_hides_only_the_tips_of_the_corners(fov, tilt):
    view, points = CylinderView((1280, 720), fov, tilt), np.random.default_rng(0).random((2, 2000))
    moved = np.array(view.from_lens(*points))
    is_kept = (np.abs(moved - 0.5) <= 0.5).all(axis=0)
    assert is_kept.mean() > 0.92
    assert is_kept[np.hypot(*(points - 0.5)) < 0.47].all()
    assert np.allclose(view.to_lens(*moved), points)


def test_a_narrow_lens_that_looks_straight_down_has_no_horizon():
    with pytest.raises(SightdError, match="too steeply"):
        shown(frame_from_rgb(SMOOTH), dewarp=40, tilt=90)


@pytest.mark.parametrize("pixels", [name for name in PIXEL_FORMATS if name != "gray"])
@pytest.mark.parametrize("options", [{"dewarp": 120, "tilt": 10}, {"equalize": True}], ids=["dewarp", "equalize"])
def test_every_pixel_format_and_mounting_gives_the_same_picture(pixels, options):
    dim = SMOOTH[..., :1] // 3 + SMOOTH // 32
    found = shown(in_format(np.rot90(dim), pixels), rotation=90, **options)
    assert np.abs(found - shown(frame_from_rgb(dim), **options)).mean() < (6 if "equalize" in options else 2.5)


def test_a_change_of_size_is_followed():
    preparer = Preparer(Preparation(dewarp=120, equalize=True))
    widths = [preparer.prepare(frame_from_rgb(scene(size=(side, side)))).format.width for side in (64, 128, 64)]
    assert widths[0] == widths[2] == pytest.approx(widths[1] / 2, abs=2)


@pytest.mark.parametrize("pixels", ["rgb24", "yuv420p", "gray"])
def test_equalize_lifts_dim_frames_smoothly_and_leaves_bright_and_black_ones(pixels):
    for rgb in (SMOOTH, 0 * SMOOTH):
        assert np.array_equal(shown(in_format(rgb, pixels), equalize=True), shown(in_format(rgb, pixels)))
    dusk = [
        shown(in_format((SMOOTH * light).astype(np.uint8), pixels), equalize=True)
        for light in np.arange(80, 15, -2) / 100
    ]
    assert np.abs(np.diff([picture.mean() for picture in dusk])).max() < 12
    assert dusk[-1].std() > 3 * shown(in_format((SMOOTH * 0.16).astype(np.uint8), pixels)).std()


@pytest.mark.parametrize("seed", range(30))
def test_the_native_kernels_give_the_references_bytes_and_touch_no_others(seed):
    native()
    random, kernels = np.random.default_rng(seed), (fastest_pixel_kernels(), NumpyPixelKernels())
    assert type(kernels[0]) is not type(kernels[1])
    source = np.rot90(random.integers(0, 256, (*random.integers(1, 40, 2), 3), np.uint8)[..., 1], seed)
    shape = random.integers(1, 40, 2)
    reach = MAX_MESH_PIXELS * MESH_UNIT if seed % 5 == 0 else 2 * MESH_UNIT
    mesh = random.integers(
        -reach, max(reach, MESH_UNIT * (max(source.shape) + 1)), (*(-(-shape // MESH_CELL) + 1), 2), np.int32
    )
    table = random.permutation(256).astype(np.uint8)
    remapped, looked_up = (
        np.full((2, *shape + 2, 3), 7, np.uint8),
        np.full((2, *np.add(source.shape, 2), 3), 7, np.uint8),
    )
    for number, kernel in enumerate(kernels):
        kernel.remap(source, mesh, 99, remapped[number, 1:-1, 1:-1, 1])
        kernel.look_up(source, table, looked_up[number, 1:-1, 1:-1, 1])
    assert np.array_equal(*remapped)
    assert np.array_equal(*looked_up)
