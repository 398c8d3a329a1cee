import numpy as np
import pytest
from PIL import Image

from sightd.backends.native.pixel_kernels import fastest_pixel_kernels
from sightd.imaging.flow import Pyramid, follow
from sightd.imaging.pixel_kernels import NumpyPixelKernels
from tests.support.needs import ROOT, native

PHOTO = Image.open(ROOT / "plugins/sources/samples/astronaut.jpg").convert("L")


def shifted(side, across, down):
    photo = PHOTO.resize((side, side), Image.BICUBIC)
    return np.asarray(photo.transform(photo.size, Image.AFFINE, (1, 0, -across, 0, 1, -down), Image.BILINEAR))


@pytest.mark.parametrize(("side", "shift"), [(256, (0.4, -0.7)), (256, (-13.5, 9.25)), (1000, (30, 21))])
def test_a_shift_that_pillow_made_is_found(side, shift):
    points = np.random.default_rng(0).uniform(0.25 * side, 0.75 * side, (60, 2)).astype(np.float32)
    before, after = Pyramid(shifted(side, 0, 0)), Pyramid(shifted(side, *shift))
    found = follow(before, after, points, np.zeros_like(points), np.full(60, side / 16), NumpyPixelKernels())
    assert np.median(np.hypot(*(found - shift).T)) < side / 768


@pytest.mark.parametrize("view", [np.s_[:, :], np.s_[::-2, 5::3], np.s_[:1, :2]])
def test_the_native_kernel_matches_the_reference_within_and_beyond_the_picture(view):
    native()
    before, after, random = shifted(128, 0, 0)[view], shifted(128, 1.3, -0.6)[view], np.random.default_rng(1)
    points = (random.uniform(-0.1, 1.1, (200, 2)) * before.shape[::-1]).astype(np.float32)
    guesses = random.uniform(-1, 1, (200, 2)).astype(np.float32)
    found, expected = (
        kind().refine_flow(before, after, points, guesses) for kind in (fastest_pixel_kernels, NumpyPixelKernels)
    )
    np.testing.assert_allclose(found, expected, atol=0.02)
