"""`init --discover` from the search's result on. tests/rigs/test_discovery.py has the search itself."""

import io

import httpx
import pytest

from sightd.daemon.tools.init.onvif import cameras
from sightd.daemon.tools.init.onvif.search import Device
from tests.support.onvif import OnvifCamera, onvif_camera
from tests.support.servers import http_server

LOGIN = "{}\n{}\n".format(*OnvifCamera.login)


@pytest.fixture
def discover(init, tried, monkeypatch):
    def run(typed, *addresses):
        devices = [Device("Cam", tuple(map(httpx.URL, urls.split()))) for urls in addresses]
        monkeypatch.setattr(cameras, "search", lambda: devices)
        monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(typed.encode())))
        return init("--discover", "--offline", "--json")

    return run


@pytest.mark.parametrize("uses_http_digest", [False, True])
def test_it_asks_again_after_a_wrong_login_and_takes_the_small_stream(discover, uses_http_digest):
    with onvif_camera(uses_http_digest=uses_http_digest) as camera:
        done = discover("admin\nwrong\n" + LOGIN, camera.url)
    (found,) = done.load().cameras
    assert found.address == "rtsp://127.0.0.1:554/door?a=1&b=2"
    assert (found.source.options.username.reveal(), found.source.options.password.reveal()) == camera.login
    assert found.record_source.address == "rtsp://127.0.0.1:554/main?a=1&b=2"
    assert found.record_source.plugin.options == found.source.options
    assert "refuses that login" in done.errors
    assert camera.login[1] not in done.output + done.errors


def test_each_lens_of_a_recorder_is_a_camera(discover):
    profiles = ("a1", "a", 1920, 1080), ("a2", "a", 352, 288), ("b1", "b", "", ""), ("b2", "b", 1280, 720)
    with onvif_camera(login=None, profiles=profiles) as recorder:
        found = discover("\n", recorder.url).load().cameras
    assert [camera.address.split("/")[-1][:2] for camera in found] == ["a2", "b2"]
    assert [camera.settings.record_source for camera in found] == ["rtsp://127.0.0.1:554/a1?a=1&b=2", None]


def test_a_stream_that_is_switched_off_costs_no_other(discover):
    profiles = ("a1", "a", 640, 360), ("b1", "b", 1920, 1080), ("b2", "b", 640, 360)
    with onvif_camera(login=None, profiles=profiles, switched_off=("a1", "b2")) as recorder:
        done = discover("\n", recorder.url)
    (found,) = done.load().cameras
    assert (found.address, found.record_source) == ("rtsp://127.0.0.1:554/b1?a=1&b=2", None)
    assert done.result["left_out"] == ['Cam at 127.0.0.1: it refuses GetStreamUri (HTTP 200): "no signal"']


def test_an_unknown_digest_is_named(discover):
    challenge = 'Digest realm="camera", nonce="abc", algorithm=SHA-512-256'
    with onvif_camera(uses_http_digest=True, challenge=challenge) as camera:
        assert "a Digest that sightd cannot do" in discover(LOGIN, camera.url).result["left_out"][0]


def test_a_camera_that_fails_is_left_out_with_the_reason_and_gets_no_other_login(discover):
    with onvif_camera() as first, onvif_camera() as skipped, onvif_camera() as locked, http_server(None) as page:
        done = discover(LOGIN + "\n" + "guest\nx\n" * 4, f"{page} {first.url}", skipped.url, locked.url, page)
    assert len(done.load().cameras) == 1
    assert done.result["left_out"] == [
        "Cam at 127.0.0.1: it needs a login",
        "Cam at 127.0.0.1: it refuses that login",
        "Cam at 127.0.0.1: its answer to GetSystemDateAndTime is not ONVIF (HTTP 501)",
    ]
    assert (skipped.users_seen, locked.users_seen, done.errors.count("User name for")) == (set(), {"guest"}, 5)


def test_it_says_when_no_camera_answers(discover):
    assert "switch ONVIF on" in discover("").result["notes"][0]
