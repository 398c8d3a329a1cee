"""The driver's ioctls are faked here; a plain file holds its mapped buffers."""

import errno
import fcntl
import mmap
import os

import numpy as np
import pytest
import videodev2 as v4l2

from sightd import SightdError
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources.v4l2 import V4l2Options, V4l2Source
from tests.support.servers import jpeg

WIDTH, HEIGHT, STRIDE = 44, 16, 160


def padded(row, rows=HEIGHT, stride=STRIDE):
    return bytes(row).ljust(stride, b"\xff") * rows


@pytest.fixture
def camera(monkeypatch, tmp_path):
    def camera(code, buffers, abilities=v4l2.V4L2_CAP_VIDEO_CAPTURE, options=None, **tags):
        """Each of `buffers` is a frame's bytes, None for a damaged frame, or an errno."""
        path, queued, script = tmp_path / "video0", [], iter(buffers)
        path.write_bytes(bytes(2 * mmap.PAGESIZE))
        number = int.from_bytes(code.encode(), "little")

        def dequeue(descriptor, buffer):
            if isinstance(content := next(script), int):
                raise OSError(content, os.strerror(content))
            buffer.index = queued.pop(0)
            buffer.bytesused = os.pwrite(descriptor, content or bytes(3000), buffer.index * mmap.PAGESIZE)
            buffer.flags = 0 if content else v4l2.V4L2_BUF_FLAG_ERROR

        def ioctl(descriptor, request, it):
            match next(
                name for name in dir(v4l2) if name.startswith("VIDIOC_") and getattr(v4l2, name) & 0xFFFFFFFF == request
            ):
                case "VIDIOC_QUERYCAP":
                    it.capabilities = abilities
                case "VIDIOC_ENUM_FMT" if it.index:
                    raise OSError(errno.EINVAL, "")
                case "VIDIOC_ENUM_FMT":
                    it.pixelformat = number
                case "VIDIOC_G_FMT" | "VIDIOC_S_FMT":
                    it.fmt.pix = v4l2.v4l2_pix_format(WIDTH, HEIGHT, number, bytesperline=STRIDE, **tags)
                case "VIDIOC_REQBUFS":
                    it.count = 2
                case "VIDIOC_QUERYBUF":
                    it.length, it.m.offset = mmap.PAGESIZE, it.index * mmap.PAGESIZE
                case "VIDIOC_QBUF":
                    queued.append(it.index)
                case "VIDIOC_DQBUF":
                    dequeue(descriptor, it)

        monkeypatch.setattr(fcntl, "ioctl", ioctl)
        return V4l2Source(str(path), options or V4l2Options(resolution=(1920, 1080))).frames()

    return camera


def assert_red(frame):
    assert frame.format.upright_size == (WIDTH, HEIGHT)
    assert np.abs(Scaler().scale(frame, (32, 32)).astype(int) - (255, 0, 0)).max() <= 3


@pytest.mark.parametrize(
    ("code", "data", "tags"),
    [
        ("YUYV", padded([81, 90, 81, 240] * 22), {}),
        ("YUYV", padded([63, 102, 63, 240] * 22), {"colorspace": v4l2.V4L2_COLORSPACE_REC709}),
        ("YUYV", padded([76, 85, 76, 255] * 22), {"colorspace": v4l2.V4L2_COLORSPACE_JPEG}),
        ("UYVY", padded([90, 81, 240, 81] * 22), {}),
        ("NV12", padded([81] * 44) + padded([90, 240] * 22, 8), {}),
        ("YU12", padded([81] * 44) + padded([90] * 22, 8, 80) + padded([240] * 22, 8, 80), {}),
        ("RGB3", padded([255, 0, 0] * 44), {}),
        ("BGR3", padded([0, 0, 255] * 44), {}),
        ("MJPG", jpeg(np.full((HEIGHT, WIDTH, 3), (255, 0, 0), np.uint8)), {}),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_red_arrives_red_at_the_drivers_size_and_stride(camera, code, data, tags):
    frames = camera(code, [data, None, data, data, data], **tags)
    for _ in range(4):
        assert_red(next(frames))


def test_a_broken_jpeg_is_passed_over(camera):
    assert_red(next(camera("MJPG", [b"junk" * 50, jpeg(np.full((HEIGHT, WIDTH, 3), (255, 0, 0), np.uint8))])))


@pytest.mark.parametrize(("number", "advice"), [(errno.ENODEV, "unplugged"), (errno.EBUSY, "another program")])
def test_a_fault_names_the_node_and_the_cause(camera, number, advice):
    with pytest.raises(SightdError, match=f"video0: .*{advice}"):
        next(camera("YUYV", [number]))


def test_nodes_and_formats_that_cannot_be_used(camera):
    with pytest.raises(SightdError, match="only metadata"):
        next(camera("YUYV", [], abilities=v4l2.V4L2_CAP_META_CAPTURE))
    with pytest.raises(SightdError, match="does not offer MJPG; it has YUYV"):
        next(camera("YUYV", [], options=V4l2Options(format="MJPG")))


def test_a_missing_node_and_a_plain_file(tmp_path):
    with pytest.raises(SightdError, match="plugged in"):
        next(V4l2Source(str(tmp_path / "video9"), V4l2Options()).frames())
    (tmp_path / "video9").touch()
    with pytest.raises(SightdError, match="not a V4L2 device"):
        next(V4l2Source(str(tmp_path / "video9"), V4l2Options()).frames())
