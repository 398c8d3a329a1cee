"""Cameras on HTTP that give something else than a plain stream of JPEGs."""

import contextlib
import hashlib
import io
import itertools
import logging
import pickle
import urllib.request

import pytest
from PIL import Image

from sightd import SightdError
from sightd.core.secret import Secret
from sightd.plugins.sources import mjpeg
from sightd.plugins.sources.network import http
from sightd.plugins.sources.network.options import NetworkOptions
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import scene, write_video

LOGIN = {"username": Secret("viewer"), "password": Secret("pä:ss @1")}


@pytest.fixture(autouse=True)
def _no_pause(monkeypatch):
    monkeypatch.setattr(mjpeg, "_MIN_POLL_SECONDS", 0)


def widths(url, count=3, **options):
    with contextlib.closing(mjpeg.MjpegSource(url, NetworkOptions(**options)).frames()) as offers:
        return [(frame := offer.make()) and frame.format.width for offer in itertools.islice(offers, count)]


def without_length(handler, body, kind="image/jpeg"):
    handler.wfile.write(f"HTTP/1.0 200 OK\nContent-Type: {kind}\n\n".encode() + body)


@pytest.mark.parametrize("send", [reply, without_length])
def test_a_url_that_gives_one_picture_is_fetched_for_each_frame(send):
    png = io.BytesIO()
    Image.fromarray(scene(size=(48, 48))).save(png, "PNG")
    # The first holds a thumbnail, as cameras' snapshots do.
    first = jpeg(scene(), exif=b"Exif\0\0" + jpeg(scene(size=(8, 8))))
    pictures = [first, jpeg(scene(size=(64, 64))), jpeg(scene())[:-300], png.getvalue(), b"not fetched"]
    with http_server(lambda handler: send(handler, pictures.pop(0))) as url:
        assert widths(url, 4) == [256, 64, None, 48]
    assert len(pictures) == 1


def test_bare_jpegs_in_a_row_are_a_stream():
    requests = []
    with http_server(lambda handler: requests.append(without_length(handler, jpeg(scene()) * 5))) as url:
        assert widths(url) == [256] * 3
    assert len(requests) <= 1


def test_a_picture_has_a_limit(monkeypatch):
    monkeypatch.setattr(mjpeg, "MAX_PICTURE_BYTES", 1000)
    with (
        http_server(lambda got: reply(got, b"\xff\xd8" + bytes(2000))) as url,
        pytest.raises(SightdError, match="1,000"),
    ):
        widths(url)


@pytest.mark.parametrize("name", ["live.flv", "live.ts", "live.m3u8"])
def test_other_streams_play_behind_a_login(name, tmp_path):
    write_video(tmp_path / name, [scene()] * 5)

    def respond(handler):
        if handler.headers["Authorization"]:
            reply(handler, (tmp_path / handler.path[1:]).read_bytes())
        else:
            reply(handler, b"", 401, {"WWW-Authenticate": "Basic"})

    with http_server(respond) as url:
        assert widths(f"{url}/{name}", **LOGIN) == [256] * 3


def test_a_playlist_cannot_name_a_local_file(tmp_path):
    clip = write_video(tmp_path / "own.ts", [scene()] * 5)
    playlist = f"#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nfile:{clip}\n#EXT-X-ENDLIST\n".encode()
    with http_server(lambda got: reply(got, playlist)) as url, pytest.raises(SightdError, match="not with video"):
        widths(url)


@pytest.mark.parametrize("algorithm", ["MD5", "SHA-256"])
@pytest.mark.parametrize("send", [lambda got, data: stream_mjpeg(got, [data] * 4, 0), reply], ids=["stream", "still"])
def test_digest(algorithm, send, caplog):
    def digest(*parts):
        return hashlib.new(algorithm.replace("-", ""), ":".join(parts).encode()).hexdigest()

    def respond(handler):
        scheme, _, fields = handler.headers.get("Authorization", "Digest a=b").partition(" ")
        schemes.add(scheme)
        given = urllib.request.parse_keqv_list(urllib.request.parse_http_list(fields))
        counters = given.get("nc", ""), given.get("cnonce", "")
        if given.get("response") == digest(
            digest("viewer:cam:pä:ss @1"), "n1", *counters, "auth", digest("GET", handler.path)
        ):
            return send(handler, jpeg(scene()))
        challenge = f'Digest realm="cam", nonce="n1", qop="auth", algorithm={algorithm}'
        return reply(handler, b"", 401, {"WWW-Authenticate": 'Basic realm="cam"', "www-authenticate": challenge})

    schemes = set()
    with http_server(respond) as url, caplog.at_level(logging.INFO):
        assert widths(f"{url}/video?token=secret", **LOGIN) == [256] * 3
        with pytest.raises(SightdError, match="refused the user name or password"):
            widths(url, username=Secret("viewer"), password=Secret("guess"))
    assert schemes == {"Digest"}
    assert "secret" not in caplog.text


def test_a_redirect_takes_the_login_to_the_same_host_only():
    def respond(handler):
        if handler.path != "/video":
            return reply(handler, b"", 302, {"Location": f"http:/{handler.path}:{handler.server.server_port}/video"})
        logins.append(handler.headers["Authorization"])
        return reply(handler, jpeg(scene()), 200 if logins[-1] else 401, {"WWW-Authenticate": "Basic"})

    logins = []
    with http_server(respond) as url:
        with pytest.raises(SightdError, match="refused"):
            widths(f"{url}/localhost", **LOGIN)
        assert logins == [None]
        assert widths(f"{url}/127.0.0.1", **LOGIN) == [256] * 3


@pytest.mark.parametrize(
    ("respond", "reason"),
    [
        (lambda got: without_length(got, b"\n<!DOCTYPE html>" + b"<p>log in</p>" * 900, "text/html"), "a web page"),
        (lambda got: reply(got, b"no such channel\n" * 9), "answers, but not with video"),
        (lambda got: stream_mjpeg(got, []), "sent no whole frame"),
        (lambda got: stream_mjpeg(got, [jpeg(scene())[:99]], 0), "sent no whole frame"),
        (lambda got: got.wfile.write(b"RTSP/1.0 400 Bad Request\r\n\r\n"), "not answer in valid HTTP"),
        (lambda got: None, "closed the connection"),
        (lambda got: reply(got, b"", 302, {"Location": "/"}), "redirects more than"),
        (lambda got: reply(got, b"", 301, {"Location": "https://127.0.0.1/"}), "leads on to https://127.0.0.1;"),
        (lambda got: reply(got, b"", 401, {"WWW-Authenticate": "Digest realm=a,nonce=b,algorithm=X"}), "cannot do"),
    ],
)
def test_each_fault_is_named_once_and_crosses_to_the_supervisor_as_it_is(respond, reason):
    with http_server(respond) as url, pytest.raises(SightdError, match=reason) as caught:
        widths(url, **LOGIN)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)


def test_a_signal_during_a_read_stops_the_process(monkeypatch):
    def receive(body):
        if next(reads):
            raise SystemExit
        return original(body)

    reads, original = itertools.count(), http.Body._receive
    monkeypatch.setattr(http.Body, "_receive", receive)
    with http_server(lambda got: stream_mjpeg(got, [jpeg(scene())] * 2, 0)) as url, pytest.raises(SystemExit):
        widths(url, 9)
