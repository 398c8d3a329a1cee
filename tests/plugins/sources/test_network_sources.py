import base64
import contextlib
import errno
import gc
import itertools
import os
import socket
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pytest

from sightd import SightdError
from sightd.core.secret import Secret
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources.mjpeg import MjpegSource
from sightd.plugins.sources.network import live_stream
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.rtsp import RtspOptions, RtspSource
from tests.support.daemon import wait_for
from tests.support.rtsp import h264, rtp, rtsp_camera
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import scene

PASSWORD = "a@b:c/d#e?f%g+ h"


def offers(url, **options):
    return MjpegSource(url, NetworkOptions(**options)).frames()


def frames(url, **options):
    return (offer.make() for offer in offers(url, **options))


def with_password(url):
    return url.replace("//", f"//admin:{quote(PASSWORD, safe='+')}@")


def test_mjpeg_may_change_its_size_and_sampling():
    jpegs = [jpeg(scene(size=(640, 360)), subsampling="4:2:2"), jpeg(scene(size=(320, 240)), subsampling="4:2:0")]
    with http_server(lambda handler: stream_mjpeg(handler, jpegs)) as url:
        stream = frames(url)
        for size in ((640, 360), (320, 240)):
            frame = next(stream)
            assert frame.format.upright_size == size
            assert Scaler().scale(frame, (64, 64))[40, 24].tolist() == pytest.approx([255, 0, 0], abs=3)
        with pytest.raises(SightdError, match=r"127\.0\.0\.1:\d+"):
            next(stream)


def test_a_password_reaches_the_camera_exactly():
    def respond(handler):
        if handler.headers["Authorization"] == "Basic " + base64.b64encode(f"admin:{PASSWORD}".encode()).decode():
            stream_mjpeg(handler, [jpeg(scene())] * 2)
        else:
            reply(handler, b"", 401, {"WWW-Authenticate": 'Basic realm="camera"'})

    with http_server(respond) as url:
        assert next(frames(with_password(url))).format.width == 256
        assert next(frames(url, username=Secret("admin"), password=Secret(PASSWORD))).format.width == 256


@pytest.mark.parametrize(
    ("status", "reason"),
    [
        (401, "user name or password"),
        (404, "no stream at that path"),
        (200, "a web page, not with video"),
        (500, "Server"),
    ],
)
def test_a_refusal_says_why_and_keeps_the_secrets(status, reason):
    with http_server(lambda handler: reply(handler, b"<html>log in</html>", status)) as url:
        stream = frames(with_password(url) + "/secret-token")
        with pytest.raises(SightdError, match=reason) as caught:
            next(stream)
    assert not any(secret in str(caught.value) for secret in ("admin", "%40", "secret"))


@pytest.mark.parametrize("password", ["se/cret", "12/secret", "se#cret", "12#secret", "12?secret", "se cret"])
def test_an_ambiguous_url_is_refused_without_being_repeated(password):
    with pytest.raises(SightdError, match="%2F") as caught:
        MjpegSource(f"http://admin:{password}@127.0.0.1/stream", NetworkOptions())
    assert "cret" not in str(caught.value)


@pytest.mark.parametrize(
    "header", [b"--x\r\nContent-Type: image/jpg\r\n\r\n", b"--x\r\n\r\n", b"Content-Type: image/jpeg\r\n\r\n"]
)
def test_a_camera_with_faulty_part_headers_still_plays(header):
    body, kind = (header + jpeg(scene()) + b"\r\n") * 5, "multipart/x-mixed-replace; boundary=x"
    with http_server(lambda handler: reply(handler, body, headers={"Content-Type": kind})) as url:
        assert next(frames(url)).format.width == 256


@pytest.mark.parametrize(
    ("error", "reason"),
    [
        (socket.gaierror(socket.EAI_NONAME, "Name or service not known"), "no host of that name"),
        (OSError(errno.EHOSTUNREACH, "No route to host"), "is unreachable"),
        (TimeoutError("timed out"), "is unreachable"),
    ],
)
def test_a_host_that_is_not_there(monkeypatch, error, reason):
    def fail(*_, **__):
        raise error

    monkeypatch.setattr(socket, "create_connection", fail)
    with pytest.raises(SightdError, match=reason):
        next(frames("http://127.0.0.1/video"))


def test_a_port_where_nothing_listens():
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        with pytest.raises(SightdError, match="refused the connection"):
            next(frames(f"http://127.0.0.1:{unheard.getsockname()[1]}/"))


def test_a_jpeg_that_is_not_wanted_is_not_decoded(monkeypatch):
    decoded, decode = [], live_stream._decode
    monkeypatch.setattr(live_stream, "_decode", lambda packet: decoded.append(packet) or decode(packet))
    with http_server(lambda handler: stream_mjpeg(handler, [jpeg(scene())] * 10, 0)) as url:
        assert list(itertools.islice(offers(url), 10))[-1].make().format.width == 256
    # The first one too, which shows that the stream is video.
    assert len(decoded) == 2


def test_damaged_jpegs_are_counted_and_the_stream_goes_on(caplog):
    good, other = jpeg(scene()), jpeg(scene(size=(64, 64)))
    jpegs = [good, good[:-200], good, b"\xff\xd8 no picture \xff\xd9", other, good[:-200], good]
    with http_server(lambda handler: stream_mjpeg(handler, jpegs, 0)) as url:
        made = [offer.make and offer.make() for offer in itertools.islice(offers(url), 7)]
    assert [frame and frame.format.width for frame in made] == [256, None, 256, None, 64, None, 256]
    assert len(caplog.records) == 1


def test_a_camera_that_never_marks_a_jpegs_end_still_plays():
    with http_server(lambda handler: stream_mjpeg(handler, [jpeg(scene())[:-2]] * 3, 0)) as url:
        assert [frame.format.width for frame in itertools.islice(frames(url), 3)] == [256] * 3


def test_reconnecting_leaves_nothing_to_the_collector():
    def held():
        resident = int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
        return np.array([resident, len(os.listdir("/proc/self/fd"))])

    def reconnect(times):
        """Half of the connections fail in mid-stream, and we leave the others."""
        for number in range(times):
            with contextlib.closing(sources[number % 2].frames()) as stream, contextlib.suppress(SightdError):
                for offer in itertools.islice(stream, 1 if number % 4 < 2 else None):
                    made.append(offer.make and offer.make().format.width)
        wait_for(lambda: not camera.connections)

    made, picture = [], scene(size=(640, 360))
    jpegs = [jpeg(picture)] * 2
    with (
        rtsp_camera(rtp(h264([picture] * 3))) as camera,
        http_server(lambda handler: stream_mjpeg(handler, [*jpegs, jpegs[0][:999]], 0)) as url,
    ):
        sources = [RtspSource(camera.url, RtspOptions()), MjpegSource(url, NetworkOptions())]
        gc.disable()
        try:
            reconnect(40)
            before = held()
            reconnect(260)
            memory, descriptors = held() - before
        finally:
            gc.enable()
    assert made.count(640) == 75 * (1 + 1 + 3 + 2)
    # One frame kept from each connection would be 90 MB.
    assert memory < 15 << 20
    assert descriptors <= 2
