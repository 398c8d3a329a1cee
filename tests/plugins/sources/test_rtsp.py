import contextlib
import errno
import itertools
import socket
from types import SimpleNamespace

import av
import numpy as np
import pytest

from sightd import SightdError
from sightd.core.secret import Secret
from sightd.imaging.scaler import Scaler
from sightd.plugins.protocols import Notice
from sightd.plugins.sources.network import errors, live_stream
from sightd.plugins.sources.network.lag import LagMeter
from sightd.plugins.sources.rtsp import RtspOptions, RtspSource
from tests.support.rtsp import AUDIO, h264, rtp, rtsp_camera
from tests.support.toy import scene

PASSWORD = "a@b:c/d#e?f%g+ h"


@pytest.fixture(scope="module")
def clip():
    return rtp(h264([scene()] * 10))


@pytest.fixture(scope="module")
def busy_clip():
    """A drifting texture, so that each frame needs the one before. Key frames are 0, 5, 10 and so on."""
    texture = np.random.default_rng(0).integers(0, 256, (64, 256, 3), np.uint8)
    return h264([texture[:, 3 * step : 3 * step + 96].copy() for step in range(30)])


def offers(url, **options):
    return RtspSource(url, RtspOptions(**options)).frames()


def first_frame(url, **options):
    with contextlib.closing(offers(url, **options)) as stream:
        return next(stream).make()


def reason(url, **options):
    with pytest.raises(SightdError) as caught:
        first_frame(url, **options)
    return str(caught.value)


def played(pictures, count=None, **options):
    """The brightness of each frame as bytes, or None for a damaged one."""
    frames = []
    with (
        rtsp_camera(pictures, interval=0.005 if count else 0) as camera,
        contextlib.closing(offers(camera.url, **options)) as stream,
        contextlib.suppress(SightdError),
    ):
        for offer in itertools.islice(stream, count):
            frames.append(offer.make and offer.make().planes[0].tobytes())
    return frames


@pytest.mark.parametrize(("transport", "used"), [("auto", "tcp"), ("tcp", "tcp"), ("udp", "udp")])
def test_the_transport_is_the_one_asked_for(clip, transport, used):
    with rtsp_camera(clip) as camera:
        assert first_frame(camera.url, transport=transport).format.upright_size == (256, 128)
        assert camera.played == [used]


@pytest.mark.parametrize("refusal", ["461 Unsupported Transport", "200 OK"])
def test_a_refused_transport_falls_back_or_names_the_setting(clip, refusal):
    with rtsp_camera(clip, transports=("udp",), refusal=refusal) as camera:
        assert first_frame(camera.url).format.width == 256
        assert camera.played == ["udp"]
        assert reason(camera.url, transport="tcp").endswith('refuses TCP; set "transport: auto"')
        camera.transports = ("tcp",)
        assert reason(camera.url, transport="udp").endswith('refuses UDP; set "transport: auto"')
        camera.transports = ()
        assert "refuses both TCP and UDP" in reason(camera.url)


def test_a_refusal_that_gives_no_cause_may_be_of_the_transport_too(clip):
    with rtsp_camera(clip, transports=("udp",), refusal="400 Bad Request") as camera:
        assert first_frame(camera.url).format.width == 256
        assert 'Bad Request; check the path, "transport"' in reason(camera.url, transport="tcp")


def test_a_password_arrives_exactly_from_a_key_or_the_url(clip):
    with rtsp_camera(clip, login=f"admin:{PASSWORD}") as camera:
        assert first_frame(camera.url, username=Secret("admin"), password=Secret(PASSWORD))
        assert first_frame(camera.url.replace("//", "//admin@"), password=Secret(PASSWORD))
        assert first_frame(camera.url.replace("//", "//admin:a%40b:c%2Fd%23e%3Ff%25g+%20h@"))
        camera.login = "admin:%41"
        assert first_frame(camera.url, username=Secret("admin"), password=Secret("%41"))


def test_the_longest_login_arrives_and_a_longer_one_is_refused(clip):
    with rtsp_camera(clip, login="a:" + "x" * 125) as camera:
        assert first_frame(camera.url, username=Secret("a"), password=Secret("x" * 125))
        assert "limit of 126" in reason(camera.url, username=Secret("a"), password=Secret("x" * 126))


def test_each_refusal_has_its_own_reason(clip):
    with rtsp_camera(clip, login="admin:right") as camera:
        assert "refused the user name or password" in reason(camera.url.replace("//", "//admin:wrong@"))
        assert 'set "username" and "password"' in reason(camera.url)
        camera.login = None
        assert "no stream at that path" in reason(camera.url.replace("door", "gate"))
        camera.media = AUDIO
        assert "holds no video" in reason(camera.url)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        assert "refused the connection" in reason(f"rtsp://127.0.0.1:{unheard.getsockname()[1]}/door")


def test_a_digest_that_ffmpeg_cannot_do_is_not_blamed_on_the_password(clip):
    challenge, login = 'Digest realm="a", nonce="b", algorithm="{}"', {"username": Secret("a"), "password": Secret("b")}
    with rtsp_camera(clip, login="a:b", challenge=challenge.format("SHA-256")) as camera:
        is_able = not av.__version__.startswith("18.")
        assert ("user name or password" if is_able else "asks for SHA-256 Digest") in reason(camera.url, **login)
        camera.challenge = challenge.format("MD5")
        assert "user name or password" in reason(camera.url, **login)


def test_a_stream_that_stops_before_its_first_frame_is_not_blamed_on_the_address(busy_clip):
    for pictures in ([], rtp(busy_clip[1:4])):
        with rtsp_camera(pictures) as camera:
            assert "sent no whole frame" in reason(camera.url)


@pytest.mark.parametrize(
    ("error", "words"),
    [
        (OSError(errno.EHOSTUNREACH, "No route to host"), "is unreachable (No route to host)"),
        (OSError(errno.ENETUNREACH, "Network is unreachable"), "is unreachable"),
        (TimeoutError("timed out"), "is unreachable (no answer)"),
        (socket.gaierror(socket.EAI_NONAME, "Name or service not known"), "no host of that name"),
    ],
)
def test_a_host_that_is_not_there(clip, monkeypatch, error, words):
    def connect(*_):
        raise error

    monkeypatch.setattr(errors.socket, "create_connection", connect)
    with rtsp_camera(clip) as camera:
        assert words in reason(camera.url)


def test_size_and_pixel_format_may_change_in_mid_stream():
    parts = [((640, 360), "yuv420p"), ((320, 240), "yuv420p"), ((320, 240), "yuv422p")]
    clip = [data for size, pixels in parts for data in h264([scene(size=size)] * 2, pixels=pixels)]
    scaler = Scaler()
    with rtsp_camera(rtp(clip)) as camera, contextlib.closing(offers(camera.url)) as stream:
        for expected in (part for part in parts for _ in range(2)):
            frame = next(stream).make()
            assert (frame.format.upright_size, frame.format.pixels) == expected
            assert scaler.scale(frame, (64, 64))[40, 24].tolist() == pytest.approx([255, 0, 0], abs=6)


def test_a_frame_that_is_not_wanted_is_not_converted(clip, monkeypatch):
    converted = []
    monkeypatch.setattr(live_stream, "frame_from_av", lambda picture, _: converted.append(picture))
    with rtsp_camera(clip) as camera, contextlib.closing(offers(camera.url)) as stream:
        list(itertools.islice(stream, 8))[-1].make()
    assert len(converted) == 1


def numbers(frames, clean):
    """Each frame's place in the clean clip. One that matches none there is smeared."""
    return [frame and (clean.index(frame) if frame in clean else "smeared") for frame in frames]


def test_a_truncated_frame_spoils_the_rest_until_a_key_frame(busy_clip, caplog):
    clean = played(rtp(busy_clip))
    cut = [data[: len(data) // 2] if index in (7, 15) else data for index, data in enumerate(busy_clip)]
    assert numbers(played(rtp(cut)), clean) == [*range(7), *[None] * 3, *range(10, 15), *[None] * 5, *range(20, 30)]
    assert len(caplog.records) == 1
    assert "smeared" in numbers(played(rtp(cut), skip_damaged=False), clean)


@pytest.mark.parametrize("transport", ["tcp", "udp"])
@pytest.mark.parametrize("lost", [7, 11])
def test_a_lost_frame_spoils_the_rest_until_a_key_frame(busy_clip, transport, lost):
    clean, pictures = played(rtp(busy_clip)), rtp(busy_clip)
    del pictures[lost]
    # Over UDP the gap is given up only when later packets have waited for a while.
    seen = numbers(played(pictures, 24, transport=transport), clean)
    mended = lost // 5 * 5 + 5
    assert "smeared" not in seen
    assert seen[: lost - 1] == list(range(lost - 1))
    assert seen[lost:] == [None] * (mended - lost - 1) + list(range(mended, 25))


def test_a_stream_joined_between_key_frames_starts_at_the_next(busy_clip, caplog):
    assert numbers(played(rtp(busy_clip[2:])), played(rtp(busy_clip))) == list(range(5, 30))
    assert not caplog.records


def test_a_stream_with_no_more_key_frames_is_trusted_again():
    pictures = rtp(h264([scene(size=(32, 32))] * 320, key_interval=1000))
    del pictures[5]
    frames = played(pictures)
    assert (frames.count(None), None in frames[-10:]) == (300, False)


def test_frames_that_waited_in_buffers_are_left_out_until_a_fresh_key_frame(busy_clip, monkeypatch, caplog):
    # Each frame is stamped 0.04 s after the last and all have come, but the third takes the reader 0.5 s.
    now, sound = [0.0], []
    monkeypatch.setattr(live_stream, "time", SimpleNamespace(monotonic=lambda: now[0]))
    monkeypatch.setattr(live_stream, "_waits_so_far", lambda: 0)
    monkeypatch.setattr(live_stream, "_MAX_LAG_SECONDS", 0.3)
    with rtsp_camera(pictures=rtp(busy_clip)) as camera, contextlib.closing(offers(camera.url)) as stream:
        for number, offer in enumerate(itertools.islice(stream, 25)):
            sound.append(offer is not Notice.LATE and offer.make and True)
            now[0] += 0.5 * (number == 2)
    assert sound == [True] * 3 + [False] * 12 + [True] * 10
    assert caplog.text.count("behind") == 1
    assert "check its network" not in caplog.text


@pytest.mark.parametrize("clock_rate", [0.3, 1, 3])
def test_a_wrong_clock_or_a_pause_at_the_camera_is_no_lag_but_a_stalled_reader_is(clock_rate):
    meter, random, now = LagMeter(), np.random.default_rng(0), 0.0
    for _ in range(2000):
        asked, now = now, now + random.uniform(0.01, 0.2)
        assert meter.lag(clock_rate * now, asked=asked, got=now, had_to_wait=True) <= 0.2
    if clock_rate == 1:
        assert meter.lag(now + 30, asked=now, got=now + 30, had_to_wait=True) == pytest.approx(0)
        now += 30
    assert meter.lag(clock_rate * (now + 0.04), asked=now, got=now + 4, had_to_wait=True) > 3.8
