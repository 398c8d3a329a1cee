import base64
from urllib.parse import quote

import pytest

from sightd import SightdError
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources.network import MjpegOptions, MjpegSource
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import scene

PASSWORD = "a@b:c/d#e?f%g+ h"


def frames(url):
    return MjpegSource(url, MjpegOptions()).frames()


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


@pytest.mark.parametrize(
    ("status", "reason"),
    [(401, "user name or password"), (404, "no stream at that path"), (200, "not with video"), (500, "Server")],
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
        MjpegSource(f"http://admin:{password}@127.0.0.1/stream", MjpegOptions())
    assert "cret" not in str(caught.value)


@pytest.mark.parametrize(
    "header", [b"--x\r\nContent-Type: image/jpg\r\n\r\n", b"--x\r\n\r\n", b"Content-Type: image/jpeg\r\n\r\n"]
)
def test_a_camera_with_faulty_part_headers_still_plays(header):
    body, kind = (header + jpeg(scene()) + b"\r\n") * 5, "multipart/x-mixed-replace; boundary=x"
    with http_server(lambda handler: reply(handler, body, headers={"Content-Type": kind})) as url:
        assert next(frames(url)).format.width == 256
