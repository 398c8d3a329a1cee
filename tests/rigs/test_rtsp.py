"""A real RTSP and RTMP server, mediamtx, on the loopback address."""

import contextlib
import itertools
import json
import signal
import subprocess
import threading

import av
import pytest

from sightd import SightdError
from sightd.core.secret import Secret
from sightd.imaging.scaler import Scaler
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.network.tls import fingerprint_to_trust
from sightd.plugins.sources.rtmp import RtmpSource
from sightd.plugins.sources.rtsp import RtspOptions, RtspSource
from tests.support.certificates import certificate
from tests.support.daemon import running_daemon, wait_for
from tests.support.needs import program
from tests.support.servers import free_port
from tests.support.toy import cell_box, scene, seen

pytestmark = pytest.mark.rig

PASSWORD = "p@ss#1+x"
VIEWERS = ("auto", "udp")


def publish(url, label, started, stop):
    """Until it is stopped, or the server dies."""
    with (
        contextlib.suppress(av.FFmpegError),
        av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as container,
    ):
        stream = container.add_stream("libx264", rate=15, options={"tune": "zerolatency", "g": "8"})
        stream.codec_context.width, stream.codec_context.height = 256, 128
        for number in itertools.count():
            frame = av.VideoFrame.from_ndarray(scene(label), "rgb24")
            frame.pts = number
            container.mux(stream.encode(frame))
            started.set()
            if stop.wait(1 / 15):
                return


@contextlib.contextmanager
def camera(folder, port, label, authentication, **more):
    """Yields the server's process, which is killed in mid-stream at the end."""
    rtp = free_port() & ~1
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp", "udp"],
        "rtspAuthMethods": [authentication],
        "rtpAddress": f"127.0.0.1:{rtp}",
        "rtcpAddress": f"127.0.0.1:{rtp + 1}",
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        # So that the publisher outlasts a freeze.
        "readTimeout": "60s",
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ],
        "paths": {"door": {}, "idle": {}},
    } | more
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    started, stop = threading.Event(), threading.Event()
    publisher = threading.Thread(target=publish, args=(f"rtsp://127.0.0.1:{port}/door", label, started, stop))
    with (
        (folder / "mediamtx.log").open("w") as log,
        subprocess.Popen([program("mediamtx"), folder / "mediamtx.yml"], cwd=folder, stdout=log) as server,
    ):
        try:
            wait_for(lambda: "[RTSP]" in (folder / "mediamtx.log").read_text())
            publisher.start()
            wait_for(started.is_set)
            yield server
        finally:
            server.kill()
            stop.set()
            if publisher.is_alive():
                publisher.join()


def until_each(daemon, names, condition):
    """The first message about each camera that meets the condition."""
    found = {}
    for message in daemon.messages():
        if message.get("camera") in names and condition(message):
            found.setdefault(message["camera"], message)
        if len(found) == len(names):
            return found
    raise AssertionError(daemon.log)


def sees(label):
    return lambda message: message["type"] == "detections" and seen(message) == [(label, cell_box())]


def is_offline(message):
    return message.get("state") == "offline"


def test_streams_outlive_a_server_that_is_frozen_killed_and_restarted(tmp_path, toy_model):
    port = free_port()
    url, login = f"rtsp://127.0.0.1:{port}/door", {"username": "viewer", "password": {"file": "password"}}
    (tmp_path / "password").write_text(PASSWORD + "\n")
    cameras = {
        "auto": {"source": url.replace("//", "//viewer:p%40ss%231+x@"), "timeout": 2},
        "udp": {"source": url, "transport": "udp", "timeout": 2, **login},
        "locked": {"source": url, "username": "viewer", "password": "guess"},
        "astray": {"source": url.replace("door", "idle"), **login},
    }
    with contextlib.ExitStack() as stack:
        with camera(tmp_path, port, "red", "basic") as server:
            daemon = stack.enter_context(running_daemon(tmp_path, toy_model, cameras))
            until_each(daemon, VIEWERS, sees("red"))
            wait_for(lambda: f"locked is offline: 127.0.0.1:{port} refused the user name or password" in daemon.log)
            wait_for(lambda: f"astray is offline: 127.0.0.1:{port} has no stream at that path" in daemon.log)
            assert all(
                f"with {transport}, 1 track" in (tmp_path / "mediamtx.log").read_text() for transport in ("TCP", "UDP")
            )

            server.send_signal(signal.SIGSTOP)
            assert all(
                "no frame for" in message["reason"] for message in until_each(daemon, VIEWERS, is_offline).values()
            )
            server.send_signal(signal.SIGCONT)
            until_each(daemon, VIEWERS, sees("red"))
        until_each(daemon, VIEWERS, lambda message: "refused the connection" in message.get("reason", ""))
        with camera(tmp_path, port, "blue", "digest"):
            until_each(daemon, VIEWERS, sees("blue"))
    assert not any(secret in daemon.log for secret in ("guess", "p%40ss", "p@ss"))


def test_rtsps_rtmp_and_rtmps(tmp_path):
    def plays(source):
        with contextlib.closing(source.frames()) as offers:
            frame = list(itertools.islice(offers, 3))[-1].make()
            return Scaler().scale(frame, (64, 64))[40, 24].tolist() == pytest.approx([255, 0, 0], abs=6)

    own, ports = certificate(tmp_path / "tls"), {scheme: free_port() for scheme in ("rtsps", "rtmp", "rtmps")}
    settings = {"rtmp": True, "rtspTransports": ["tcp"], "rtspEncryption": "optional", "rtmpEncryption": "optional"}
    settings |= {f"{scheme}Address": f"127.0.0.1:{port}" for scheme, port in ports.items()}
    settings |= {f"{name}Server{part}": str(own.key_and_chain) for name in ("rtsp", "rtmp") for part in ("Key", "Cert")}
    rtsps, rtmp, rtmps = (f"{scheme}://127.0.0.1:{port}/door" for scheme, port in ports.items())
    login, query = {"username": Secret("viewer"), "password": Secret(PASSWORD)}, "?user=viewer&pass=p%40ss%231%2Bx"
    with camera(tmp_path, free_port(), "red", "digest", **settings):
        with pytest.raises(SightdError, match="not trusted"):
            plays(RtspSource(rtsps, RtspOptions(**login)))
        assert plays(RtspSource(rtsps, RtspOptions(fingerprint=fingerprint_to_trust(rtsps), **login)))
        assert plays(RtmpSource(rtmp + query, NetworkOptions()))
        assert plays(RtmpSource(rtmps + query, NetworkOptions(ca_file=own.ca_file)))
        with pytest.raises(SightdError, match=r"gives no RTMP stream; check .* the login"):
            plays(RtmpSource(rtmp + "?user=viewer&pass=guess", NetworkOptions()))
