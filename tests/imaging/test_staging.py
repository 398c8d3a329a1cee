import ctypes
import mmap

import numpy as np
import pytest

from sightd.core.records import PIXEL_FORMATS, Frame, FrameFormat
from sightd.imaging.frames import plane_views
from sightd.imaging.scaler import Scaler
from sightd.imaging.staging import SPARE_BYTES, FrameStager


def length_of(layout):
    return sum(rows * used for rows, used in layout.plane_shapes)


def noise_in(buffer, layout):
    """Planes that follow each other from the buffer's start, as in the daemon's slots."""
    planes, offset = [], 0
    for rows, used in layout.plane_shapes:
        planes.append(np.frombuffer(buffer, np.uint8, rows * used, offset).reshape(rows, used))
        planes[-1][...] = np.random.default_rng(offset).integers(0, 256, (rows, used))
        offset += rows * used
    return Frame(layout, tuple(planes))


def before_a_forbidden_page(length):
    end = -(-length // mmap.PAGESIZE) * mmap.PAGESIZE
    pages = mmap.mmap(-1, end + mmap.PAGESIZE)
    address = np.frombuffer(pages, np.uint8).ctypes.data + end
    assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(address), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    return memoryview(pages)[end - length : end]


def read_in_place(frame):
    staged = plane_views(FrameStager().to_av_frame(frame), frame.format)
    for ours, theirs in zip(staged, frame.planes, strict=True):
        np.testing.assert_array_equal(ours, theirs)
    return [np.shares_memory(*pair) for pair in zip(staged, frame.planes, strict=True)]


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv422p", "yuv444p", "nv12"])
@pytest.mark.parametrize("allocate", [bytearray, lambda n: mmap.mmap(-1, n), lambda n: np.empty(n, np.uint8)])
@pytest.mark.parametrize("spare", [0, SPARE_BYTES - 1, SPARE_BYTES])
def test_only_a_plane_that_ends_near_its_buffers_end_is_copied(pixels, allocate, spare):
    layout = FrameFormat(pixels, 64, 32)
    *others, last = read_in_place(noise_in(allocate(length_of(layout) + spare), layout))
    assert all(others)
    assert last == (spare == SPARE_BYTES)


@pytest.mark.parametrize(
    "view",
    [
        pytest.param(lambda plane: plane[::-1], id="bottom-up"),
        pytest.param(lambda plane: plane[:, ::-1], id="mirrored"),
        pytest.param(lambda plane: np.broadcast_to(plane, plane.shape), id="read-only"),
    ],
)
def test_planes_that_cannot_be_wrapped_are_copied(view):
    layout = FrameFormat("yuv420p", 64, 32)
    planes = noise_in(bytearray(2 * length_of(layout)), layout).planes
    assert not any(read_in_place(Frame(layout, tuple(map(view, planes)))))


@pytest.mark.parametrize("pixels", PIXEL_FORMATS)
@pytest.mark.parametrize("spare", [0, SPARE_BYTES])
def test_nothing_is_read_beyond_a_buffer_and_its_spare_bytes_do_not_show(pixels, spare):
    for width, height in (2, 2), (6, 4), (34, 18), (35, 19), (130, 66), (642, 10):
        layout = FrameFormat(pixels, width, height)
        buffer = before_a_forbidden_page(length_of(layout) + spare)
        np.asarray(buffer)[:] = 255
        frame = noise_in(buffer, layout)
        copied = Frame(layout, tuple(plane.copy() for plane in frame.planes))
        for size in (1, 1), (13, 7), (width, height), (200, 90):
            for wanted in "rgb24", "gray":
                np.testing.assert_array_equal(Scaler().scale(frame, size, wanted), Scaler().scale(copied, size, wanted))


@pytest.mark.parametrize("pixels", ["yuv420p", "yuv444p", "nv12"])
@pytest.mark.parametrize("size", [(64, 32), (20, 12)])
def test_a_drivers_buffer_can_be_unmapped_once_its_frame_is_scaled(pixels, size):
    layout, scaler = FrameFormat(pixels, 64, 32), Scaler()
    buffer = mmap.mmap(-1, 2 * length_of(layout))
    picture = scaler.scale(noise_in(buffer, layout), size)
    expected = picture.copy()
    buffer.close()
    np.testing.assert_array_equal(picture, expected)


def test_one_scaler_follows_a_stream_that_changes_size_format_and_tags():
    scaler = Scaler()
    for layout in (
        FrameFormat("yuv422p", 64, 36),
        FrameFormat("yuv420p", 64, 36),
        FrameFormat("yuv420p", 32, 24),
        FrameFormat("yuv420p", 32, 24, "bt709"),
        FrameFormat("yuv420p", 32, 24, "bt709", full_range=False),
        FrameFormat("rgb24", 32, 24),
        FrameFormat("nv12", 33, 25, full_range=False),
    ):
        frame = noise_in(bytearray(length_of(layout)), layout)
        np.testing.assert_array_equal(scaler.scale(frame, (20, 12)), Scaler().scale(frame, (20, 12)))
