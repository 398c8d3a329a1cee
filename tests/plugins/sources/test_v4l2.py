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
from sightd.plugins.sources import device_errors
from sightd.plugins.sources.v4l2.source import V4l2Options, V4l2Source
from tests.support.servers import jpeg

WIDTH, HEIGHT, STRIDE = 44, 16, 160


def padded(row, rows=HEIGHT, stride=STRIDE):
    return bytes(row).ljust(stride, b"\xff") * rows


@pytest.fixture(autouse=True)
def _no_real_nodes(monkeypatch, tmp_path):
    monkeypatch.setattr(device_errors, "DEVICES", tmp_path)
    monkeypatch.setattr(device_errors, "KERNEL_NODES", tmp_path / "sys")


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


def assert_red(offer):
    frame = offer.make()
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
    assert_red(next(frames))
    assert next(frames).make is None
    for _ in range(3):
        assert_red(next(frames))


@pytest.mark.parametrize(
    ("code", "whole"),
    [("MJPG", jpeg(np.full((HEIGHT, WIDTH, 3), (255, 0, 0), np.uint8))), ("RGB3", padded([255, 0, 0] * 44))],
    ids=["MJPG", "RGB3"],
)
def test_a_broken_frame_shows_only_when_it_is_made_and_spoils_no_other(camera, code, whole):
    frames = camera(code, [b"junk" * 50, whole])
    assert next(frames).make() is None
    assert_red(next(frames))


def test_a_stable_name_is_followed_anew_after_a_replug(camera, tmp_path):
    link, red = tmp_path / "usb-Webcam", padded([255, 0, 0] * 44)
    source = V4l2Source(str(link), V4l2Options())
    with pytest.raises(SightdError, match="plugged in"):
        next(source.frames())

    camera("RGB3", [red, errno.ENODEV, red])
    link.symlink_to("video0")
    assert_red(next(frames := source.frames()))
    with pytest.raises(SightdError, match=r"usb-Webcam \(.*/video0\): .*unplugged"):
        next(frames)

    (tmp_path / "video0").rename(tmp_path / "video2")
    link.unlink()
    link.symlink_to("video2")
    assert_red(next(frames := source.frames()))


@pytest.mark.parametrize(
    ("number", "advice"),
    [
        (errno.EACCES, 'the group "video"'),
        (errno.EPERM, "sandbox.*DeviceAllow="),
        (errno.ENOENT, "plugged in"),
        (errno.EBUSY, "another program.*fuser -v .*/video7"),
    ],
)
def test_each_refusal_to_open_has_its_own_fix(number, advice, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    with monkeypatch.context() as patch:
        patch.setattr(os, "open", refuse)
        with pytest.raises(SightdError, match=f"video7: {os.strerror(number)}; .*{advice}"):
            next(V4l2Source(str(tmp_path / "video7"), V4l2Options()).frames())


def test_a_node_that_only_root_may_use_needs_a_udev_rule():
    assert "udev rule" in device_errors.describe_fault("/dev/null", OSError(errno.EACCES, ""))


@pytest.mark.parametrize("name", ["video0", "v4l/by-id/usb-Webcam"])
def test_a_camera_that_the_kernel_has_but_a_sandbox_hides(name, tmp_path):
    (tmp_path / "sys/video0").mkdir(parents=True)
    with pytest.raises(SightdError, match="PrivateDevices="):
        next(V4l2Source(str(tmp_path / name), V4l2Options()).frames())
    (tmp_path / "video0").touch()
    with pytest.raises(SightdError, match="plugged in"):
        next(V4l2Source(str(tmp_path / "video1"), V4l2Options()).frames())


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
