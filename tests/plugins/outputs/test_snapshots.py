import os
import re
import shutil
import time
from dataclasses import replace
from pathlib import Path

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
from sightd.plugins.outputs.snapshots import output as snapshots_module
from sightd.plugins.outputs.snapshots.filenames import find_picture, is_own_picture, picture_path
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions, SnapshotsOutput
from sightd.plugins.outputs.snapshots.store import SnapshotStore
from tests.support.daemon import wait_for
from tests.support.events import EventScript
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
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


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
    assert is_own_picture(*parts)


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


def plant(folder, ages, size=4096):
    script, paths = EventScript(), []
    for days in ages:
        paths.append(path := picture_path(folder, *script.cross(-days * DAY)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
        os.utime(path, (script.start - days * DAY,) * 2)
    return paths


def test_old_pictures_go_and_the_users_own_files_stay(tmp_path):
    oldest, old, new = plant(tmp_path, [30, 15, 13])
    theirs = [old.with_name("holiday.jpg"), old.with_stem(f"{old.stem} copy"), tmp_path / old.name]
    theirs.append(tmp_path / "best" / old.parent.name / old.name)
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old, path)
    SnapshotStore(tmp_path, 14, 1).prune()
    assert set(tmp_path.rglob("*.jpg")) == {new, *theirs}
    assert not oldest.parent.exists()


def test_the_size_limit_takes_the_oldest_even_when_the_clock_is_behind(tmp_path):
    future = plant(tmp_path, [-5001, -5002, -5003, -5004], size=300_000)
    store = SnapshotStore(tmp_path, 14, 1)
    store.prune()
    assert [path.exists() for path in future] == [False, True, True, True]
    store.save(new := picture_path(tmp_path, *EventScript(run="two").cross(0)), bytes(300_000))
    assert set(tmp_path.rglob("*.jpg")) == {new, *future[2:]}


def test_a_clock_that_is_years_ahead_deletes_nothing_until_a_whole_term_has_passed(tmp_path, caplog):
    paths = plant(tmp_path, [3001, 3000, 1])
    SnapshotStore(tmp_path, 14, 1).prune()
    assert all(path.exists() for path in paths)
    assert "in case the clock has jumped" in caplog.text
    SnapshotStore(tmp_path, 0.5, 1).prune()
    assert not any(path.exists() for path in paths)


def test_pictures_wait_for_a_disk_that_fails_and_the_oldest_are_lost(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(snapshots_module, "POLICY", replace(snapshots_module.POLICY, capacity=10_000))
    script, folder = EventScript(), tmp_path / "seen"
    with snapshots(folder) as output:
        folder.rmdir()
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
