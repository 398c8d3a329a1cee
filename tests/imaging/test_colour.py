import av
import numpy as np
import pytest

from sightd import SightdError
from sightd.core.records import PIXEL_FORMATS, FrameFormat
from sightd.imaging.frames import frame_from_av, frame_from_buffer
from sightd.imaging.scaler import Scaler
from tests.support.toy import scene


def centre(frame, size=(20, 12)):
    return Scaler().scale(frame, size)[size[1] // 2, size[0] // 2].tolist()


@pytest.mark.parametrize("size", [(32, 16), (20, 12)], ids=["same-size", "resized"])
@pytest.mark.parametrize(
    ("yuv", "matrix", "colour_range", "rgb"),
    [
        ((16, 128, 128), 2, 0, (0, 0, 0)),
        ((16, 128, 128), 2, 1, (0, 0, 0)),
        ((16, 128, 128), 2, 2, (16, 16, 16)),
        ((63, 102, 240), 1, 1, (254, 0, 0)),
        ((63, 102, 240), 6, 1, (232, 0, 1)),
        ((63, 102, 240), 2, 0, (232, 0, 1)),
    ],
)
def test_range_and_matrix_tags_are_honoured(yuv, matrix, colour_range, rgb, size):
    planes = np.repeat(np.array(yuv, np.uint8), (512, 128, 128)).reshape(24, 32)
    decoded = av.VideoFrame.from_ndarray(planes, "yuv420p")
    decoded.colorspace, decoded.color_range = matrix, colour_range
    assert centre(frame_from_av(decoded), size) == pytest.approx(rgb, abs=2)


@pytest.mark.parametrize("pixels", sorted({*PIXEL_FORMATS, "yuvj420p", "yuv420p10le", "gbrp", "yuv411p"} - {"gray"}))
def test_red_stays_red_in_every_format_at_an_odd_size(pixels):
    red = av.VideoFrame.from_ndarray(np.full((35, 51, 3), (255, 0, 0), np.uint8), "rgb24")
    decoded = red.reformat(format=pixels, dst_colorspace="ITU601", dst_color_range=2 if "j" in pixels else 1)
    assert centre(frame_from_av(decoded)) == pytest.approx((255, 0, 0), abs=3)


@pytest.mark.parametrize(("colour_range", "level"), [(0, 16), (1, 0), (2, 16)])
def test_grey_is_full_range_unless_tagged(colour_range, level):
    decoded = av.VideoFrame.from_ndarray(np.full((8, 8), 16, np.uint8), "gray")
    decoded.color_range = colour_range
    assert centre(frame_from_av(decoded)) == [level] * 3


def test_row_padding_never_reaches_the_picture():
    decoded = av.VideoFrame.from_ndarray(scene(size=(704, 576)), "rgb24").reformat(format="yuv420p")
    planes, layout = frame_from_av(decoded).planes, FrameFormat("yuv420p", 704, 576)

    def picture(stride):
        padded = [
            np.pad(plane, ((0, 0), (0, plane.shape[1] * (stride - 704) // 704)), constant_values=255)
            for plane in planes
        ]
        return Scaler().scale(frame_from_buffer(layout, np.concatenate(padded, axis=None), stride), (416, 416))

    np.testing.assert_array_equal(picture(768), picture(704))


def test_a_short_buffer_is_refused():
    with pytest.raises(SightdError, match="too short"):
        frame_from_buffer(FrameFormat("nv12", 16, 16), np.zeros(383, np.uint8), 16)
