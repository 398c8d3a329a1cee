import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from sightd import SightdError
from sightd.core.messages import message
from sightd.core.names import safe_name
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins import delivery
from sightd.plugins.outputs.common import flushing
from sightd.plugins.outputs.common.media.filenames import find_picture, is_own_file, picture_path
from sightd.plugins.outputs.common.media.folder import NOTE
from sightd.plugins.outputs.common.media.store import MediaStore
from sightd.plugins.outputs.snapshots import output as snapshots_module
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions, SnapshotsOutput
from tests.support.daemon import wait_for
from tests.support.events import EventScript
from tests.support.outputs.clock import fake_clock
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin

DAY = 86_400
NAMES = st.lists(st.sampled_from([*"aZ0_-+. /\\:*?%\n\u202eßİ①門", "..", "con"])).map("".join)
SMALL, LARGE = [100, 100, 140, 180], [100, 20, 200, 220]


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr(snapshots_module, "POLICY", replace(snapshots_module.POLICY, max_pause=0.01))
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.01)


def grey(level):
    return frame_from_rgb(np.full((240, 320, 3), level, np.uint8))


def show(output, script, box, level, events=()):
    camera = events[0]["camera"] if events else "door"
    found = [{"track": 1, "box": box, "score": 0.8}]
    detections = message("detections", camera=camera, frame=script.frame, width=320, height=240, detections=found)
    output.publish_frame(grey(level), detections, events)


def level_of(path):
    with Image.open(path) as image:
        return image.getpixel((image.width - 1, 0))[0]


def snapshots(folder, **options):
    return serving(plugin("snapshots", path=folder, **options))


def test_the_first_picture_is_there_at_once_and_the_best_at_the_end(tmp_path):
    script = EventScript()
    with snapshots(tmp_path) as output:
        show(output, script, SMALL, 10, start := script.arrive(0))
        path = wait_for(lambda: find_picture(tmp_path, *start))
        assert level_of(path) == 10
        show(output, script, LARGE, 20)
        show(output, script, SMALL, 30)
        output.publish(script.leave(3))
    assert level_of(path) == 20
    assert [file for file in tmp_path.rglob("*") if file.is_file() and file.name != NOTE] == [path]


@pytest.mark.parametrize("draw_box", [True, False])
def test_a_crossing_gets_its_own_frame_at_the_size_asked_for(tmp_path, draw_box):
    script = EventScript()
    with snapshots(tmp_path, longest_side=160, draw_box=draw_box) as output:
        show(output, script, SMALL, 0, crossing := script.cross(0, box=LARGE))
        show(output, script, LARGE, 200)
    with Image.open(find_picture(tmp_path, *crossing)) as image:
        assert image.size == (160, 120)
        drawn = image.getchannel("G").point(lambda level: 255 * (level > 128)).getbbox()
    assert drawn == ((48, 8, 103, 113) if draw_box else None)


def test_after_a_reload_a_picture_is_replaced_only_with_a_better_one(tmp_path):
    script = EventScript()
    with snapshots(tmp_path) as output:
        show(output, script, [100, 60, 180, 200], 10, start := script.arrive(0))
        for box, level, expected in ((SMALL, 20, 10), (LARGE, 30, 30)):
            output.reload(plugin("snapshots", path=tmp_path, max_days=level))
            show(output, script, box, level)
            output.reload(plugin("snapshots", path=tmp_path))
            wait_for(lambda: not output.stats("snapshots").queued)
            assert level_of(find_picture(tmp_path, *start)) == expected


@settings(derandomize=True, deadline=None, max_examples=40)
@given(NAMES, NAMES)
@example("../../etc", "/a/../b")
@example("-rf", ".hidden")
@example("nul", "玄関" * 300)
@example("\udcff", "a\0b")
def test_any_name_gives_a_plain_path_that_is_known_as_ours(camera, zone):
    (event,) = EventScript(camera).arrive(0, kind="zone", zone=zone)
    parts = picture_path(Path("/p"), event).relative_to("/p").parts
    assert all(re.fullmatch(r"[a-z0-9][\w+.-]{0,254}", part, re.ASCII) and part != "nul" for part in parts)
    assert is_own_file(*parts)


def test_names_that_differ_stay_apart_where_case_does_not_count():
    names = ["door", "Door", "dör", "dor", "a b", "a-b", "a/b", "門", "庭", "x", "a" * 99, "a" * 100, safe_name("Door")]
    assert len({safe_name(name).lower() for name in names}) == len(names)
    assert safe_name("front_door-2") == "front_door-2"


def test_a_clock_that_steps_overwrites_no_picture(tmp_path):
    now = time.time()
    for run in ("one", "two"):
        script = EventScript(run=run, start=0)
        with snapshots(tmp_path) as output:
            for at in (now, now + DAY, now - 3600, 0, now):
                show(output, script, LARGE, 0, script.cross(at))
    assert len(list(tmp_path.rglob("*.jpg"))) == 10


def cross_as_visitor(script, at):
    return script.tell(at, lambda: script.book.note("line", script.live[1], line="gate", direction="left"))


@pytest.mark.parametrize("has_links", [True, False], ids=["links", "FAT"])
def test_a_tracks_events_share_the_best_picture_of_its_visit(tmp_path, monkeypatch, has_links):
    if not has_links:
        monkeypatch.setattr(os, "link", Mock(side_effect=PermissionError))
    script = EventScript()
    with snapshots(tmp_path) as output:
        show(output, script, SMALL, 10, visit := script.arrive(0))
        first = wait_for(lambda: find_picture(tmp_path, *visit)).stat()
        show(output, script, SMALL, 20, zone := script.arrive(1, kind="zone", zone="porch"))
        show(output, script, SMALL, 30, line := cross_as_visitor(script, 2))
        assert level_of(path := wait_for(lambda: find_picture(tmp_path, *line))) == 10
        assert os.path.samestat(path.stat(), first) == has_links
        show(output, script, LARGE, 40, stranger := script.cross(3))
        show(output, script, SMALL, 50, much_later := cross_as_visitor(script, 100))
        output.publish(script.leave(101))
    paths = [find_picture(tmp_path, *event) for event in (visit, zone, line, stranger, much_later)]
    assert [level_of(path) for path in paths] == [40, 40, 40, 40, 50]
    assert [path.stat().st_nlink for path in paths] == ([3, 3, 3, 1, 1] if has_links else [1] * 5)
    assert len(list(paths[0].parent.parent.glob("*/*"))) == 5


def test_only_the_first_picture_after_a_quiet_minute_is_flushed(tmp_path, monkeypatch):
    clock, flushed = fake_clock(monkeypatch, flushing), []
    monkeypatch.setattr(os, "fsync", flushed.append)
    store, counts = MediaStore(tmp_path, 14, 1), []
    for number, pause in enumerate([0, 5, 59, 61, 1]):
        clock.run(pause)
        store.save(tmp_path / f"door/day/{number}.jpg", b"picture")
        counts.append(len(flushed))
    assert counts == [1, 1, 1, 2, 2]


def test_a_named_place_is_closed_to_others(tmp_path):
    script, umask = EventScript(), os.umask(0o022)
    outputs = plugin("snapshots", path=tmp_path / "a/seen"), plugin("history", path=tmp_path / "b/c/h.db")
    try:
        with serving(*outputs) as output:
            show(output, script, LARGE, 0, script.cross(0))
            wait_for(lambda: not output.stats("snapshots").queued and not output.stats("history").queued)
            modes = {(path.suffix, path.stat().st_mode & 0o777) for path in tmp_path.rglob("*")}
    finally:
        os.umask(umask)
    assert modes == {("", 0o750), *((suffix, 0o640) for suffix in (".jpg", ".json", ".db", ".db-wal", ".db-shm"))}


def test_a_later_versions_folder_is_refused(tmp_path):
    (tmp_path / NOTE).write_text('{"version": 3}')
    with pytest.raises(SightdError, match="has version 3, and this sightd knows version 2"), snapshots(tmp_path):
        pass
    assert (tmp_path / NOTE).read_text() == '{"version": 3}'


def test_pictures_wait_for_a_disk_that_fails_and_the_oldest_are_lost(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(snapshots_module, "POLICY", replace(snapshots_module.POLICY, capacity=10_000))
    script, folder = EventScript(), tmp_path / "seen"
    with snapshots(folder) as output:
        wait_for((folder / NOTE).exists)
        shutil.rmtree(folder)
        folder.touch()
        for at in range(12):
            show(output, script, LARGE, 0, last := script.cross(at))
        wait_for(lambda: "will try again" in caplog.text)
        folder.unlink()
        wait_for(lambda: find_picture(folder, *last))
    assert 0 < output.lost == 12 - len(list(folder.rglob("*.jpg")))


def test_a_camera_whose_folder_is_wrong_holds_up_no_other(tmp_path, caplog):
    (tmp_path / "door").touch()
    door, yard = EventScript(), EventScript("yard")
    with snapshots(tmp_path) as output:
        show(output, door, LARGE, 0, door.cross(0))
        show(output, yard, LARGE, 0, crossing := yard.cross(0))
    assert find_picture(tmp_path, *crossing)
    assert output.lost == 1
    assert f"cannot write in {tmp_path}/door" in caplog.text


def test_a_path_that_is_no_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SightdError, match=r"not a folder; set outputs\.snapshots\.path"), snapshots(tmp_path / "file"):
        pass


def test_the_default_is_the_services_folder_or_else_a_private_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/other")
    with snapshots(None) as output:
        assert str(output) == f"{tmp_path}/sightd/snapshots"
    assert (tmp_path / "sightd").stat().st_mode & 0o777 == 0o700
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/sightd")
    assert str(SnapshotsOutput(SnapshotsOptions())) == "/var/lib/sightd/snapshots"
