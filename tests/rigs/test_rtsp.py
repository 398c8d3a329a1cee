"""A real RTSP server, mediamtx, on the loopback address."""

import contextlib
import itertools
import json
import socket
import subprocess
import threading

import av
import pytest

from tests.support.daemon import running_daemon, wait_for
from tests.support.needs import program
from tests.support.toy import cell_box, scene, seen

pytestmark = pytest.mark.rig


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def publish(url, label, started, stop):
    with av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"}) as container:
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
def camera(folder, port, label, transport="tcp"):
    """Takes the stream over TCP, and also offers it over UDP when `transport` says so."""
    rtp = free_port() & ~1
    settings = {
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": sorted({"tcp", transport}),
        "rtpAddress": f"127.0.0.1:{rtp}",
        "rtcpAddress": f"127.0.0.1:{rtp + 1}",
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False),
        "authInternalUsers": [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": "p@ss#1", "permissions": [{"action": "read"}]},
        ],
        "paths": {"door": {}},
    }
    (folder / "mediamtx.yml").write_text(json.dumps(settings))
    started, stop = threading.Event(), threading.Event()
    with subprocess.Popen([program("mediamtx"), folder / "mediamtx.yml"], cwd=folder, stdout=subprocess.PIPE) as server:
        publisher = threading.Thread(target=publish, args=(f"rtsp://127.0.0.1:{port}/door", label, started, stop))
        try:
            assert any(b"[RTSP]" in line for line in server.stdout)
            publisher.start()
            wait_for(started.is_set)
            yield
        finally:
            stop.set()
            if publisher.is_alive():
                publisher.join()
            server.kill()


@pytest.mark.parametrize("transport", ["auto", "udp"])
def test_a_stream_is_analysed_lost_and_found_again(tmp_path, toy_model, transport):
    port, offered = free_port(), transport.replace("auto", "tcp")
    cameras = {
        "door": {"source": f"rtsp://viewer:p%40ss%231@127.0.0.1:{port}/door", "transport": transport},
        "locked": {"source": f"rtsp://viewer:guess@127.0.0.1:{port}/door"},
    }
    with contextlib.ExitStack() as stack:
        with camera(tmp_path, port, "red", offered):
            daemon = stack.enter_context(running_daemon(tmp_path, toy_model, cameras))
            assert "refused the user name or password" in daemon.expect("camera", camera="locked")["reason"]
            assert seen(daemon.expect("detections", camera="door")) == [("red", cell_box())]
        daemon.expect("camera", camera="door", state="offline")
        with camera(tmp_path, port, "blue", offered):
            daemon.expect("camera", camera="door", state="online")
            assert seen(daemon.expect("detections", camera="door")) == [("blue", cell_box())]
    assert not any(secret in daemon.log for secret in ("guess", "p%40ss", "p@ss"))
