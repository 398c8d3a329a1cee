"""A camera's worker under the real supervisor, on a source and a stage that do what each test writes."""

import os
import signal

import pytest

from sightd.core.backoff import Backoff
from sightd.daemon.cameras import process
from tests.support.daemon import children, is_running

pytestmark = pytest.mark.rig


def test_only_due_frames_are_made_and_damaged_ones_are_counted(scripted):
    source = """
        yield from (Offer(None), Offer(lambda: None), Offer(lambda: noise(0)))
        yield from [Offer(lambda: 1 / 0)] * 20
        yield Offer(None)
    """
    daemon = scripted(source, pace="recording", fps=0.001)
    daemon.run(lambda: len(daemon.states) == 2)
    assert (daemon.states, daemon.frames, daemon.stats().dropped["damaged"]) == (["online", "ended"], [2], 3)


def test_damaged_frames_do_not_keep_a_camera_online(scripted):
    daemon = scripted("yield noise(0)\nyield from (Offer(None) for _ in ticks())", timeout=1)
    daemon.run(lambda: len(daemon.states) == 2)
    assert daemon.states == ["online", "only damaged frames for 2 s"]


def test_a_frozen_camera_is_reopened_and_stays_offline_until_it_moves(scripted):
    daemon = scripted("yield from (noise(tick if attempt > 2 else 0) for tick in ticks())", frozen_after=0.2)
    daemon.run(lambda: len(daemon.states) == 3)
    assert daemon.states == ["online", "the picture is frozen: no change for 0.2 s", "online"]
    assert len(set(daemon.pids)) == 3
    assert daemon.frames == sorted(set(daemon.frames))


def test_darkness_and_new_sizes_are_logged_a_few_times_and_the_camera_stays_online(scripted, caplog, capfd):
    source = """
        for tick in itertools.takewhile(lambda _: not (FOLDER / "dark").exists(), ticks()):
            yield noise(tick, width=64 + tick)
        yield from (frame_from_rgb(np.zeros((24, 48, 3), np.uint8)) for _ in ticks())
    """
    daemon = scripted(source, frozen_after=0.05)
    daemon.run(
        lambda: len(daemon.frames) > 10,
        lambda: not (daemon.folder / "dark").touch(),
        lambda: len(daemon.of("detections", width=48)) > 30,
    )
    assert daemon.states == ["online"]
    first, second, *_ = daemon.of("detections")
    assert f"door changed its size from {first['width']}x24 to {second['width']}x24" in caplog.text
    assert (caplog.text.count("changed its size"), capfd.readouterr().err.count("blank picture")) == (5, 1)


def test_a_dead_camera_falls_quiet_until_it_is_back(scripted, capfd):
    source = """
        os.write(2, b"the driver complains\\n" * (attempt <= 6))
        if attempt != 6:
            raise SightdError(f"fault {attempt}")
        yield noise(0)
        os.write(2, b"the driver is heard again\\n")
        raise SightdError("a new outage")
    """
    daemon = scripted(source, timeout=1)
    daemon.run(lambda: "a new outage" in daemon.states)
    assert daemon.states == ["fault 1", "fault 2", "fault 3", "fault 4", "online", "a new outage"]
    printed = capfd.readouterr().err
    assert (printed.count("complains"), printed.count("heard again")) == (3, 1)


def test_a_killed_worker_ends_its_events_and_is_replaced_at_once_and_numbers_go_on(scripted, monkeypatch):
    pauses, next_pause = [], Backoff.next_pause
    monkeypatch.setattr(Backoff, "next_pause", lambda self: pauses.append(next_pause(self)) or pauses[-1])
    daemon = scripted("if attempt <= 2: raise SightdError('dead')\nyield from (square() for _ in ticks())")
    daemon.run(
        lambda: daemon.of("event"),
        lambda: not os.kill(daemon.pids[-1], signal.SIGKILL),
        lambda: len(daemon.of("event")) == 3,
    )
    assert pauses[2] <= 0.01 < pauses[1]
    first, end, second, _ = daemon.of("event")
    assert (end["id"], end["phase"], end["reason"]) == (first["id"], "end", "offline")
    assert (second["id"] != first["id"], second["track"], second["count"]) == (True, 2, 1)
    assert daemon.frames == sorted(set(daemon.frames))


def test_a_worker_that_is_stopped_as_it_starts_is_reported_and_ended(scripted):
    def stop_the_worker():
        for pid in children(os.getpid(), process.WORKER_MODULE):
            os.kill(pid, signal.SIGSTOP)
            stopped.append(pid)
        return stopped

    stopped = []
    daemon = scripted("yield from map(noise, ticks())", pace="recording", timeout=0.1)
    daemon.run(stop_the_worker, lambda: daemon.states)
    assert daemon.states == ["the camera worker stopped (suspended for 0.1 s)"]
    assert not is_running(stopped[0])


def test_a_stream_that_drops_briefly_stays_online_and_announces_nobody_again(scripted):
    source = """
        if attempt % 2 == 0:
            raise SightdError("connection refused")
        yield from (square() for _ in itertools.islice(ticks(0.03), 30 if attempt < 9 else None))
        raise SightdError("the stream ended")
    """
    daemon = scripted(source, frozen_after=0)
    daemon.run(lambda: daemon.frames and daemon.frames[-1] > 4 * 30 + 10)
    assert (daemon.states, len(set(daemon.pids)), daemon.stats().restarts) == (["online"], 1, 4)
    assert [(event["phase"], event.get("reason")) for event in daemon.of("event")] == [
        ("start", None),
        ("end", "stopped"),
    ]


def test_a_stream_that_stays_away_ends_its_events_and_then_gives_the_first_reason(scripted):
    source = """
        if attempt > 1:
            raise SightdError("connection refused")
        yield from (square() for _ in itertools.takewhile(lambda _: not (FOLDER / "drop").exists(), ticks()))
        raise SightdError("the stream ended")
    """
    daemon = scripted(source, timeout=1.5)
    daemon.run(lambda: daemon.of("event"), lambda: not (daemon.folder / "drop").touch(), lambda: daemon.states[1:])
    end, offline = daemon.messages[-2:]
    assert (end["reason"], offline["reason"]) == ("offline", "the stream ended")
    assert len(daemon.pids) > 2


def test_a_stuck_stage_costs_one_camera(scripted):
    stage = 'if self.camera == "door" and (FOLDER / "stuck").exists(): time.sleep(1000)'
    daemon = scripted("yield from (square() for _ in ticks(0.1))", stage, cameras=("door", "yard"))
    daemon.run(
        lambda: len(daemon.of("event")) == 2,
        lambda: not (daemon.folder / "stuck").touch(),
        lambda: daemon.of("camera", state="offline"),
        lambda: not (daemon.folder / "stuck").unlink(),
        lambda: len(daemon.of("event", phase="start")) == 3,
    )
    (offline,) = daemon.of("camera", state="offline")
    assert (offline["camera"], offline["reason"]) == ("door", 'the stage "scripted" was stuck for 10 s')
    meanwhile = [found for found in daemon.of("detections") if offline["time"] - 9 < found["time"] < offline["time"]]
    assert ({found["camera"] for found in meanwhile}, len(meanwhile) > 40) == ({"yard"}, True)
    assert [event.get("reason") for event in daemon.of("event", camera="yard")] == [None, "stopped"]


def test_a_crop_that_is_too_late_is_left_out_and_its_frame_is_published(scripted):
    stage = """
        early = scene.detect((64, 64, 128, 96))
        time.sleep(max(0, scene.time + 1.1 - time.monotonic()))
        print(early and early[0].label, scene.detect((0, 0, 64, 64)), file=(FOLDER / "crops").open("a"), flush=True)
    """
    source = "yield from (square() for _ in itertools.islice(ticks(1.5), 2))"
    daemon = scripted(source, stage, pace="recording", max_age=1)
    daemon.run(lambda: "ended" in daemon.states)
    assert (daemon.frames, daemon.stats().crops, daemon.stats().dropped["too_old"]) == ([0, 1], 2, 0)
    assert (daemon.folder / "crops").read_text() == "red None\n" * 2


def test_pictures_wait_while_detection_is_off_and_each_is_analysed_once(scripted):
    def switch(on):
        return lambda: not daemon.context.daemon.set_detection("door", on=on)

    daemon = scripted("yield from (square() for _ in range(40))", pace="stills", fps=50)
    steps = []
    for count in (5, 10, 20):
        steps += [lambda count=count: len(daemon.frames) >= count, switch(False)]
        steps += [lambda: daemon.of("camera")[-1].get("detecting") is False or "ended" in daemon.states, switch(True)]
    daemon.run(*steps, lambda: "ended" in daemon.states)
    assert daemon.frames == list(range(40))
    is_detecting = True
    for message in daemon.messages:
        is_detecting = message.get("detecting", True) if message["type"] == "camera" else is_detecting
        assert is_detecting or message["type"] == "camera"
    assert len(daemon.of("event", phase="start")) == len(daemon.of("event", phase="end"))


def test_a_visit_ends_when_the_uploads_stop_and_what_has_stayed_is_not_announced_again(scripted):
    source = """
        from sightd.daemon.cameras import silence
        from sightd.plugins.protocols import Notice
        silence.MIN_SECONDS = silence.MAX_SECONDS = 0.1
        yield from (square() for _ in itertools.takewhile(lambda _: not (FOLDER / "seen").exists(), ticks()))
        yield from (Notice.WAITING for _ in itertools.takewhile(lambda _: not (FOLDER / "over").exists(), ticks()))
        yield from (square() for _ in range(10))
    """
    daemon = scripted(source, pace="stills", fps=20)
    daemon.run(
        lambda: daemon.of("event"),
        lambda: not (daemon.folder / "seen").touch(),
        lambda: daemon.of("event", phase="end"),
        lambda: not (daemon.folder / "over").touch(),
        lambda: "ended" in daemon.states,
    )
    assert [(event["phase"], event.get("reason")) for event in daemon.of("event")] == [("start", None), ("end", "gone")]


def test_what_is_uploaded_while_detection_is_off_is_never_analysed(scripted):
    source = """
        from sightd.plugins.protocols import Notice
        for step in ("on", "off", "on again"):
            yield Notice.WAITING
            yield from (Notice.WAITING for _ in itertools.takewhile(lambda _: not (FOLDER / step).exists(), ticks()))
            yield from [Offer(square, on_demand=True)] * 2
            (FOLDER / f"{step} is over").touch()
    """

    def upload(step):
        return (
            lambda: not daemon.context.daemon.set_detection("door", on=step != "off"),
            lambda: daemon.stats().detecting == (step != "off"),
            lambda: not (daemon.folder / step).touch(),
            lambda: (daemon.folder / f"{step} is over").exists(),
        )

    daemon = scripted(source, pace="stills", fps=50)
    daemon.run(lambda: daemon.states, *upload("on"), *upload("off"), *upload("on again"))
    assert daemon.frames == [0, 1, 4, 5]


def test_one_uploaded_picture_is_enough_for_a_visit(scripted):
    source = """
        from sightd.plugins.protocols import Notice
        yield Notice.WAITING
        yield square()
    """
    daemon = scripted(source, pace="stills")
    daemon.run(lambda: "ended" in daemon.states)
    assert [event["phase"] for event in daemon.of("event")] == ["start", "end"]
