"""From packets and cues to files, on a made-up clock with ten frames a second."""

import functools
import itertools
import random
import resource
import shutil
import threading
from fractions import Fraction
from types import SimpleNamespace

import av
import numpy as np
import pytest

from sightd.core.clips import Clip, ClipSettings, Recording
from sightd.core.preparation import Preparation
from sightd.daemon.cameras.clips import writer as writer_module
from sightd.daemon.cameras.clips.messages import Cue, CuedEvent, Still, StillRequest
from sightd.daemon.cameras.clips.tap import Tap
from sightd.imaging.clips import encoder as encoder_module
from sightd.imaging.clips import mp4
from sightd.imaging.clips.encoder import H264Encoder
from sightd.imaging.frames import frame_from_av, frame_from_rgb
from sightd.imaging.preparation import displayed_format
from sightd.imaging.video import PixelShape, demux_video
from tests.support.clips import encoded, number_at, number_of, numbered, numbers_in, played
from tests.support.events import EventScript
from tests.support.toy import write_video

stream = functools.cache(encoded)
PLAIN = range(200)


class Camera:
    def __init__(self, folder, codec="h264", taps=1, max_bytes=10**9, preparation=None, **settings):
        self.sent, self.problems, self.script, self.ticks = [], [], EventScript(), 0
        settings = ClipSettings(**{"before": 2, "after": 2} | settings)
        self.taps = [Tap(settings, preparation or Preparation(), self.problems.append) for _ in range(taps)]
        self.feed, recording = self.taps[0].feed, Recording(folder, max_bytes, settings)
        for tap in self.taps:
            tap.feed.begin(codec)
        self.writer = writer_module.ClipWriter("door", recording, self.taps, self.sent.append, self.problems.append)

    @property
    def now(self):
        return self.ticks / 10

    def play(self, packets, stamp=lambda number: number / 10, taps=None):
        for data, number, is_key in packets:
            for tap in taps or self.taps:
                tap.feed.add_video(data, stamp(number), self.now, is_key=is_key)
            self.ticks += 1
            self.writer.write_due(self.now)

    def cue(self, began, until, wants_still=False):
        (event,) = self.script.cross(began)
        stills = (StillRequest(event, began, 640),) * wants_still
        self.writer.cue(Cue(began, until, (CuedEvent(event, began, until - 2),), stills))
        return event["id"]

    def clips(self):
        """Finishes the last one, and gives each file's offsets."""
        self.writer.write_due(self.now, is_last=True)
        found = {}
        for clip in self.sent:
            if isinstance(clip, Clip):
                found.setdefault(clip.path, {}).update(clip.offsets)
        return found


@pytest.fixture(autouse=True)
def no_writer_thread(monkeypatch):
    """The tests take the writer's steps themselves, and spare the disk its flushes."""
    idle = SimpleNamespace(Event=threading.Event, Thread=lambda **_: SimpleNamespace(start=list))
    monkeypatch.setattr(writer_module, "threading", idle)
    monkeypatch.setattr(mp4.os, "fdatasync", lambda _: None)


def test_overlapping_events_share_a_clip_and_a_later_one_has_its_own(tmp_path):
    camera, packets = Camera(tmp_path), stream(PLAIN)
    camera.play(packets[:60])
    first = camera.cue(5.5, 7.55)
    camera.play(packets[60:70])
    second = camera.cue(6.8, 8.85)
    camera.play(packets[70:150])
    third = camera.cue(15, 17.05)
    camera.play(packets[150:])
    (one, offsets), (other, later) = camera.clips().items()
    assert (offsets, later) == ({first: 2.5, second: 3.8}, {third: 2})
    assert played(one) == [(pytest.approx(at / 10), 30 + at) for at in range(59)]
    assert numbers_in(other) == list(range(130, 171))
    assert (one.stat().st_mode & 0o007, set(camera.problems)) == (0, {None})


@pytest.mark.parametrize(
    ("codec", "b_frames", "more"), [("h264", 3, ""), ("h264", 2, ":open-gop=1"), ("hevc", 3, ":open-gop=1")]
)
def test_b_frames_play_in_order_and_evenly(tmp_path, codec, b_frames, more):
    camera, packets = Camera(tmp_path, codec), stream(range(70), codec, b_frames=b_frames, more=more)
    camera.play(packets[:45])
    event = camera.cue(4.4, 99)
    camera.play(packets[45:])
    ((path, offsets),) = camera.clips().items()
    times, numbers = zip(*played(path), strict=True)
    assert numbers == tuple(range(20, 70))
    assert np.diff(times) == pytest.approx(0.1, abs=0.001)
    assert 42 <= number_at(path, offsets[event]) <= 44
    assert (b"hvc1" in path.read_bytes()) == (codec == "hevc")


@pytest.mark.parametrize(
    "stamp",
    [
        lambda number: (number / 10 + 47_718) % (2**32 / 90_000),
        lambda number: number / 10 + 3600 * (number > 24),
        lambda number: number / 10 - 1.5 * (number > 24),
        lambda number: number / 10 - 0.3 * (number > 24),
        lambda number: 7.0,
        lambda number: None,
        lambda number: random.Random(number).uniform(0, 1e6),
    ],
    ids=["wraps", "ahead", "back", "repeats", "stands", "missing", "random"],
)
def test_a_wrong_clock_still_gives_every_frame_at_its_time(tmp_path, stamp):
    camera = Camera(tmp_path)
    camera.cue(0, 99)
    camera.play(stream(PLAIN)[:50], stamp)
    (path,) = camera.clips()
    assert played(path) == [(pytest.approx(number / 10, abs=0.02), number) for number in range(50)]


@pytest.mark.parametrize(("codec", "b_frames"), [("h264", 2), ("h264", 3), ("hevc", 2), ("hevc", 4)])
@pytest.mark.parametrize(
    "stamp",
    [
        # FFmpeg gives no timestamp to the first frame of an RTSP connection.
        lambda number: number / 10 if number % 20 else None,
        lambda number: number / 10 + 3600 * (number > 10),
        lambda number: number / 10 - 3600 * (number > 10),
    ],
    ids=["missing", "ahead", "back"],
)
def test_b_frames_after_a_break_in_the_clock_play_in_order_and_evenly(tmp_path, codec, b_frames, stamp):
    camera = Camera(tmp_path, codec)
    camera.cue(0, 99)
    for numbers in range(20), range(20, 40):
        camera.feed.begin(codec)
        camera.play(stream(numbers, codec, b_frames=b_frames, more=":open-gop=0"), stamp)
    assert played(*camera.clips()) == [(pytest.approx(number / 10, abs=0.001), number) for number in range(40)]


def test_with_30_seconds_between_key_frames_the_clip_begins_earlier(tmp_path):
    camera, packets = Camera(tmp_path), stream(range(310), keys=300)
    camera.play(packets[:290])
    event = camera.cue(28.5, 99)
    camera.play(packets[290:])
    ((path, offsets),) = camera.clips().items()
    assert (numbers_in(path), offsets) == (list(range(310)), {event: 28.5})


def test_a_reconnect_goes_on_in_the_file_and_another_size_gets_a_new_one(tmp_path):
    camera = Camera(tmp_path)
    event = camera.cue(0, 99)
    camera.play(stream(PLAIN)[:15])
    camera.ticks += 10
    camera.feed.begin("h264")
    camera.play(stream(PLAIN)[25:45], lambda number: number / 10 + 500)
    camera.play(stream(range(45, 65), size=(320, 180)))
    clips = camera.clips()
    assert list(clips.values()) == [{event: 0}] * 2
    assert list(map(numbers_in, clips)) == [[*range(15), *range(30, 45)], list(range(45, 65))]
    assert number_at(next(iter(clips)), 3) == 30


@pytest.mark.parametrize("limit", [{"max_length": 3.5}, {"max_bytes": 3000}])
def test_a_long_stay_is_split_without_losing_a_frame(tmp_path, limit):
    camera = Camera(tmp_path, **limit)
    camera.cue(0, 99)
    camera.play(stream(PLAIN)[:120])
    clips = camera.clips()
    assert len(clips) > 2
    assert list(clips) == sorted(tmp_path.rglob("*.mp4"))
    assert [number for path in clips for number in numbers_in(path)] == list(range(120))


def test_a_clip_plays_while_it_is_written_and_wherever_it_is_cut(tmp_path):
    camera, copy = Camera(tmp_path / "clips"), tmp_path / "copy.mp4"
    camera.cue(0, 99)
    camera.play(stream(PLAIN)[:12])
    first_size = (path := camera.sent[0].path).stat().st_size
    camera.play(stream(PLAIN)[12:55])
    assert numbers_in(shutil.copy(path, copy)) == list(range(50))
    data = path.read_bytes()
    for length in random.Random(1).sample(range(first_size, len(data)), 12):
        copy.write_bytes(data[:length])
        with av.open(str(copy)) as container:
            assert list(map(number_of, itertools.islice(container.decode(video=0), 10))) == list(range(10))
    camera.clips()
    # A player that opened it meanwhile finds its frames where they were.
    assert path.read_bytes()[100 : len(data)] == data[100:]


def test_the_ring_keeps_its_limit_and_a_stalled_disk_only_leaves_a_gap(tmp_path):
    camera = Camera(tmp_path, buffer_megabytes=1)
    filler = b"\0\0\1\x0c" + b"\xff" * 40_000 + b"\x80"
    packets = [(data + filler, *rest) for data, *rest in stream(PLAIN)[:100]]
    camera.cue(0, 99)
    camera.play(packets[:15])
    write_due, camera.writer.write_due = camera.writer.write_due, lambda _: None
    camera.play(packets[15:])
    assert 900_000 < camera.feed.ring.size <= 1_000_000
    camera.writer.write_due = write_due
    assert [numbers_in(path) for path in camera.clips()] == [[*range(15), *range(80, 100)]]


def test_a_disk_that_takes_no_more_is_reported_and_recording_goes_on_when_it_does(tmp_path):
    camera, limits = Camera(tmp_path), resource.getrlimit(resource.RLIMIT_FSIZE)
    event = camera.cue(0, 99)
    camera.play(stream(PLAIN)[:25])
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        camera.play(stream(PLAIN)[25:60])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert camera.problems[-1] == f"cannot write a clip in {tmp_path}: File too large"
    camera.play(stream(PLAIN)[60:100])
    clips = camera.clips()
    assert (list(clips), camera.problems[-1]) == (sorted(tmp_path.rglob("*.mp4")), None)
    assert [number for path in clips for number in numbers_in(path)] == list(range(100))
    assert all(event in offsets for offsets in clips.values())


def test_the_analysed_stream_stands_in_for_a_record_source_and_stills_come_from_that(tmp_path):
    camera = Camera(tmp_path, taps=2)
    camera.play(stream(PLAIN)[:30])
    camera.cue(2.45, 99, wants_still=True)
    camera.play(stream(PLAIN)[30:40])
    camera.play(stream(PLAIN)[40:100], taps=camera.taps[1:])
    camera.feed.begin("h264")
    camera.play(stream(PLAIN)[100:110])
    assert [numbers_in(path) for path in camera.clips()] == [
        list(range(40)),
        list(range(30, 100)),
        list(range(100, 110)),
    ]
    camera.writer._stills.close(wait=True)
    (still,) = (report for report in camera.sent if isinstance(report, Still))
    assert number_of(av.CodecContext.create("mjpeg", "r").decode(av.Packet(still.picture.jpeg))[0]) == 24


@pytest.mark.parametrize("rotation", [0, 90, 180, 270])
@pytest.mark.parametrize("hflip", [False, True])
def test_a_clip_is_shown_as_its_camera_is(tmp_path, rotation, hflip):
    preparation = Preparation(rotation=rotation, hflip=hflip, pixel_aspect=1.5)
    camera = Camera(tmp_path, preparation=preparation)
    camera.cue(0, 99)
    camera.play(stream(PLAIN)[:3])
    with av.open(str(*camera.clips())) as container:
        shape, decoded = PixelShape(container.streams.video[0]), next(container.decode(video=0))
        shown = frame_from_av(decoded, shape.aspect).format
    wanted = displayed_format(frame_from_rgb(numbered(0)).format, preparation)
    assert (shown.quarter_turns, shown.mirrored, shown.pixel_aspect) == (wanted.quarter_turns, wanted.mirrored, 1.5)


def demux_into(camera, path):
    def add_packet(packet):
        camera.ticks += packet.stream.type == "video"
        camera.feed.add_demuxed(packet, camera.now)

    with av.open(str(path)) as container:
        sink = SimpleNamespace(wants_sound=True, add_packet=add_packet)
        packets = demux_video(container, container.streams.video[0], sink)
        return [number_of(frame) for packet in packets for frame in packet.decode()]


@pytest.mark.parametrize("name", ["a.mp4", "a.ts", "a.flv", "a.avi", "a.h264"])
def test_a_files_packets_are_copied_and_still_decode(tmp_path, name):
    camera = Camera(tmp_path / "clips")
    camera.cue(0, 99)
    assert demux_into(camera, write_video(tmp_path / name, list(map(numbered, range(20))), 10)) == list(range(20))
    assert numbers_in(*camera.clips()) == list(range(20))


def test_a_cameras_g711_becomes_aac_at_the_right_time(tmp_path):
    with av.open(str(tmp_path / "a.nut"), "w") as container:
        video = container.add_stream("libx264", 10, {"tune": "zerolatency"}, width=160, height=96)
        sound = container.add_stream("pcm_mulaw", 8000, layout="mono")
        for number in range(40):
            container.mux(video.encode(av.VideoFrame.from_ndarray(numbered(number), "rgb24")))
            tone = 20_000 * np.sin(np.arange(800) * np.pi / 8) * (number == 30)
            frame = av.AudioFrame.from_ndarray(tone.astype(np.int16)[None], "s16", "mono")
            frame.sample_rate, frame.pts, frame.time_base = 8000, 800 * number, Fraction(1, 8000)
            container.mux(sound.encode(frame) if not 10 <= number < 20 else [])
    camera = Camera(tmp_path / "clips", sound=True)
    camera.cue(0, 99)
    demux_into(camera, tmp_path / "a.nut")
    (path,) = camera.clips()
    with av.open(str(path)) as container:
        loud = [frame.time for frame in container.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.3]
        assert container.streams.audio[0].codec_context.name == "aac"
    assert {number_at(path, time) for time in loud} <= {30, 31}
    assert len(loud) >= 3


@pytest.mark.parametrize(("hardware", "used"), [(("absent", "mpeg4"), "libx264"), (("libx264",), "libx264")])
def test_frames_are_encoded_in_their_colours_by_an_encoder_that_works(tmp_path, monkeypatch, hardware, used):
    monkeypatch.setattr(encoder_module, "HARDWARE_ENCODERS", hardware)
    camera, colour = Camera(tmp_path), (200, 40, 90)
    encoder = H264Encoder(camera.feed, 160, 10, may_use_hardware=True)
    assert [encoder._passes_trial(name, (160, 96)) for name in hardware] == [name == used for name in hardware]
    for number in range(50):
        encoder.encode(frame_from_rgb(numbered(number, picture=np.full((97, 161, 3), colour, np.uint8))), number / 10)
    camera.cue(4.5, 99)
    (path,) = camera.clips()
    assert numbers_in(path) == list(range(20, 50))
    with av.open(str(path)) as container:
        rgb = next(container.decode(video=0)).to_ndarray(format="rgb24")
    assert (rgb.shape, tuple(rgb[50, 80])) == ((96, 160, 3), pytest.approx(colour, abs=5))
