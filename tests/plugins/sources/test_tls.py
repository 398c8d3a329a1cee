import contextlib
import datetime
import itertools
import os
import re
import threading
from types import SimpleNamespace

import pytest

from sightd import SightdError
from sightd.core.secret import Secret
from sightd.plugins.sources.mjpeg import MjpegSource
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.tls import fingerprint_to_trust
from sightd.plugins.sources.rtsp import RtspOptions, RtspSource
from tests.support.certificates import certificate
from tests.support.daemon import wait_for
from tests.support.rtsp import h264, rtp, rtsp_camera
from tests.support.servers import http_server, jpeg, reply, stream_mjpeg
from tests.support.toy import scene

LONG_AGO = {"not_before": datetime.datetime(2001, 1, 1), "not_after": datetime.datetime(2002, 1, 1)}


@pytest.fixture(params=["rtsps", "https"])
def serve(request):
    """Starts a camera, and counts the requests that reach it."""

    def start(own):
        context = own and own.server_context()
        if request.param == "rtsps":
            camera = stack.enter_context(rtsp_camera(rtp(h264([scene()] * 4)), tls=context, login="a:b"))
            return SimpleNamespace(url=re.sub("^rtsp:", "rtsps:", camera.url), requests=lambda: camera.greetings)
        heard = []
        url = stack.enter_context(
            http_server(lambda got: heard.append(stream_mjpeg(got, [jpeg(scene())] * 4, 0)), context)
        )
        return SimpleNamespace(url=re.sub("^http:", "https:", url), requests=lambda: len(heard))

    with contextlib.ExitStack() as stack:
        yield start


def widths(url, **options):
    source, kind = (RtspSource, RtspOptions) if url.startswith("rtsp") else (MjpegSource, NetworkOptions)
    with contextlib.closing(
        source(url, kind(username=Secret("a"), password=Secret("b"), **options)).frames()
    ) as offers:
        return [offer.make().format.width for offer in itertools.islice(offers, 2)]


def test_an_unknown_certificate_is_refused_before_any_request_and_can_be_trusted(serve, tmp_path):
    camera = serve(own := certificate(tmp_path))
    with pytest.raises(SightdError, match=f'not trusted .*issuer.*"fingerprint: {own.fingerprint}"'):
        widths(camera.url)
    assert fingerprint_to_trust(camera.url) == own.fingerprint
    assert camera.requests() == 0
    assert widths(camera.url, ca_file=own.ca_file) == [256, 256]
    assert widths(camera.url, fingerprint=":".join(re.findall("..", own.fingerprint.upper()))) == [256, 256]


def test_the_systems_store_is_trusted_unless_a_ca_file_replaces_it(serve, tmp_path, monkeypatch):
    camera = serve(own := certificate(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(own.ca_file))
    assert (widths(camera.url), fingerprint_to_trust(camera.url)) == ([256, 256], None)
    with pytest.raises(SightdError, match="not trusted"):
        widths(camera.url, ca_file=certificate(tmp_path / "other").ca_file)


@pytest.mark.parametrize(("flaw", "cause"), [({"name": "ipcam"}, "mismatch"), (LONG_AGO, "has expired")])
def test_a_wrong_name_or_date_is_named_and_does_not_matter_to_a_fingerprint(serve, flaw, cause, tmp_path):
    camera = serve(own := certificate(tmp_path, **flaw))
    with pytest.raises(SightdError, match=cause):
        widths(camera.url, ca_file=own.ca_file)
    assert widths(camera.url, fingerprint=own.fingerprint) == [256, 256]


def test_another_certificate_than_the_trusted_one_hears_nothing(serve, tmp_path):
    camera = serve(own := certificate(tmp_path))
    with pytest.raises(SightdError, match=f"another certificate.*{own.fingerprint}"):
        widths(camera.url, fingerprint="ab" * 32)
    assert camera.requests() == 0


def test_a_port_without_tls():
    with http_server(lambda handler: reply(handler, b"")) as url:
        assert fingerprint_to_trust(url) is None
        for scheme in ("rtsps", "https"):
            with pytest.raises(SightdError, match="did not agree on TLS"):
                widths(url.replace("http", scheme), fingerprint="ab" * 32)


def test_https_is_not_left_by_a_redirect(tmp_path):
    own, heard = certificate(tmp_path), []
    with (
        http_server(heard.append) as plain,
        http_server(lambda handler: reply(handler, b"", 302, {"Location": plain}), own.server_context()) as url,
        pytest.raises(SightdError, match="without TLS"),
    ):
        widths(url, fingerprint=own.fingerprint)
    assert not heard


def test_connections_leave_no_thread_or_descriptor(serve, tmp_path):
    def in_use():
        return threading.active_count(), len(os.listdir("/proc/self/fd"))

    camera = serve(own := certificate(tmp_path))
    before = in_use()
    for _ in range(5):
        widths(camera.url, fingerprint=own.fingerprint)
    wait_for(lambda: all(now <= then for now, then in zip(in_use(), before, strict=True)))


def test_keys_that_would_protect_nothing_are_refused(tmp_path):
    with pytest.raises(SightdError, match="need TLS; write rtsps://"):
        RtspSource("rtsp://127.0.0.1/door", RtspOptions(fingerprint="ab" * 32))
    with pytest.raises(ValueError, match="64 hexadecimal digits"):
        RtspOptions(fingerprint="ab" * 20)
    (tmp_path / "ca.pem").write_text("words")
    with pytest.raises(SightdError, match="holds no PEM certificate"):
        widths("rtsps://127.0.0.1:1/door", ca_file=tmp_path / "ca.pem")
