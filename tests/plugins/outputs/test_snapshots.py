import os
import re
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from sightd import SightdError
from sightd.core.names import safe_name
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.outputs.common import background, best_pictures
from sightd.plugins.outputs.common.best_pictures import BestPictures
from sightd.plugins.outputs.snapshots import writer
from sightd.plugins.outputs.snapshots.filenames import find_picture, is_own_picture, picture_path
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions, SnapshotsOutput
from sightd.plugins.outputs.snapshots.store import SnapshotStore
from tests.support.daemon import wait_for
from tests.support.events import EventScript, publish, serving

DAY = 86_400
NAMES = st.lists(st.sampled_from([*"aZ0_-+. /\\:*?%\n\u202eßİ①門", "..", "con"])).map("".join)
SMALL, LARGE, CUT = [100, 100, 140, 180], [100, 20, 200, 220], [0, 0, 140, 240]


@pytest.fixture(autouse=True)
def _quick(monkeypatch):
    monkeypatch.setattr(background, "REST_SECONDS", 0.001)
    monkeypatch.setattr(background, "RETRY_SECONDS", 0.01)


def grey(level):
    return frame_from_rgb(np.full((240, 320, 3), level, np.uint8))


def seen(story, at, box, *, skipped=False, tracks=(1,), score=0.8, **marks):
    found = [{"track": it, "box": box, "score": score, **marks} for it in tracks]
    return {"camera": "door", "frame": story.frame, "time": story.start + at, "detections": found, "skipped": skipped}


def show(output, story, at, box, level):
    frame = grey(level)
    output.publish_frame(seen(story, at, box), frame)
    frame.planes[0][:] = 255


def level_of(path):
    with Image.open(path) as image:
        return image.getpixel((image.width - 1, 0))[0]


def snapshots(folder, going_on=(), **options):
    return serving(SnapshotsOutput(SnapshotsOptions(folder, **options)), going_on)


def test_the_first_picture_is_there_at_once_and_the_best_at_the_end(tmp_path):
    story = EventScript()
    with snapshots(tmp_path) as output:
        (event,) = story.arrive(0)
        output.publish(event)
        show(output, story, 0, SMALL, 10)
        path = wait_for(lambda: find_picture(tmp_path, event))
        assert level_of(path) == 10
        show(output, story, 1, LARGE, 20)
        show(output, story, 2, SMALL, 30)
        publish(output, story.book.end_all("stopped", story.start + 3))
    assert level_of(path) == 20
    assert [it for it in tmp_path.rglob("*") if it.is_file()] == [path]


@pytest.mark.parametrize("draw_box", [True, False])
def test_a_crossing_gets_its_own_frame_at_the_size_asked_for(tmp_path, draw_box):
    story = EventScript()
    with snapshots(tmp_path, longest_side=160, draw_box=draw_box) as output:
        (event,) = story.cross(0, box=LARGE)
        output.publish(event)
        show(output, story, 0, SMALL, 0)
        show(output, story, 1, LARGE, 200)
    with Image.open(find_picture(tmp_path, event)) as image:
        assert image.size == (160, 120)
        assert image.getchannel("G").point(lambda it: 255 * (it > 128)).getbbox() == (
            (48, 8, 103, 113) if draw_box else None
        )


def test_the_output_after_a_reload_replaces_a_picture_only_with_a_better_one(tmp_path):
    story = EventScript()
    (event,) = story.arrive(0)
    for box, level, kept in (([100, 60, 180, 200], 10, 10), (SMALL, 20, 10), (LARGE, 30, 30)):
        with snapshots(tmp_path, story.book.still_open()) as output:
            show(output, story, 0, box, level)
        assert level_of(find_picture(tmp_path, event)) == kept


@pytest.mark.parametrize(
    ("later", "is_taken"),
    [
        ({"box": LARGE}, True),
        ({"box": [100, 60, 180, 200], "score": 0.99}, True),
        ({"box": [100, 60, 184, 204]}, False),
        ({"box": CUT}, False),
        ({"box": LARGE, "held": True}, False),
        ({"box": LARGE, "skipped": True}, False),
        ({"box": LARGE, "score": 0.5}, False),
        ({"box": LARGE, "tracks": [2]}, False),
    ],
)
def test_only_a_clearly_better_view_is_copied(later, is_taken):
    story, best = EventScript(), BestPictures(640, 10)
    best.note(*story.arrive(0))
    assert len(best.see(seen(story, 0, [100, 60, 180, 200]), grey(0))) == 1
    assert best.see(seen(story, 1, **later), grey(1)) == []
    assert len(best.note(*story.leave(2))) == is_taken


def test_better_views_come_at_the_interval_even_if_the_clock_steps_back():
    story, best = EventScript(), BestPictures(640, 10)
    best.note(*story.arrive(0))
    times = [0, 4, 8, 12, 16, -3600, -3599]
    boxes = ([10, 10, 10 + 10 * 1.3**step, 10 + 10 * 1.3**step] for step in range(len(times)))
    given_out = [at for at, box in zip(times, boxes, strict=True) if best.see(seen(story, at, box), grey(0))]
    assert given_out == [0, 12, -3600]


def test_events_share_a_copy_and_copies_beyond_the_budget_are_given_out_early(monkeypatch):
    monkeypatch.setattr(best_pictures, "MAX_HELD_BYTES", 2.5 * grey(0).planes[0].nbytes)
    story, best = EventScript(), BestPictures(640, 10)
    for number in range(5):
        best.note(*story.arrive(0, number))
    first = best.see(seen(story, 0, SMALL, tracks=range(5)), grey(0))
    assert (len(first), len({it.frame for it in first})) == (5, 1)
    early = [it for number in range(5) for it in best.see(seen(story, 1, LARGE, tracks=[number]), grey(number))]
    assert (len(early), len(best.drain())) == (3, 2)


def test_an_event_that_ends_before_its_frame_came_gets_no_later_frame():
    story, best = EventScript(), BestPictures(640, 10)
    for event in (*story.arrive(0), *story.book.end_all("offline", 0), *story.cross(1)):
        assert best.note(event) == []
    story.tell(2)
    assert best.see(seen(story, 2, LARGE), grey(0)) == []


@settings(derandomize=True, deadline=None, max_examples=40)
@given(NAMES, NAMES)
@example("../../etc", "/a/../b")
@example("-rf", ".hidden")
@example("nul", "玄関" * 300)
@example("\udcff", "a\0b")
def test_any_name_gives_a_plain_path_that_is_known_as_ours(camera, zone):
    (event,) = EventScript(camera).arrive(0, kind="zone", zone=zone)
    parts = picture_path(Path("/p"), event).relative_to("/p").parts
    assert all(re.fullmatch(r"[a-z0-9][\w+.-]{0,254}", it, re.ASCII) and it != "nul" for it in parts)
    assert is_own_picture(*parts)


def test_names_that_differ_stay_apart_where_case_does_not_count():
    names = ["door", "Door", "dör", "dor", "a b", "a-b", "a/b", "門", "庭", "x", "a" * 99, "a" * 100, safe_name("Door")]
    assert len({safe_name(it).lower() for it in names}) == len(names)
    assert safe_name("front_door-2") == "front_door-2"


def test_a_clock_that_steps_overwrites_no_picture(tmp_path):
    now = time.time()
    for run in ("one", "two"):
        story = EventScript(run=run, start=0)
        with snapshots(tmp_path) as output:
            for at in (now, now + DAY, now - 3600, 0, now):
                publish(output, story.cross(at))
                show(output, story, at, LARGE, 0)
    assert len(list(tmp_path.rglob("*.jpg"))) == 10


def plant(folder, ages, size=4096):
    story, paths = EventScript(), []
    for days in ages:
        paths.append(path := picture_path(folder, *story.cross(-days * DAY)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
        os.utime(path, (story.start - days * DAY,) * 2)
    return paths


def test_old_pictures_go_and_the_users_own_files_stay(tmp_path):
    oldest, old, new = plant(tmp_path, [30, 15, 13])
    theirs = [old.with_name("holiday.jpg"), old.with_stem(f"{old.stem} copy"), tmp_path / old.name]
    theirs.append(tmp_path / "best" / old.parent.name / old.name)
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old, path)
    SnapshotStore(tmp_path, 14, 1).tidy()
    assert set(tmp_path.rglob("*.jpg")) == {new, *theirs}
    assert not oldest.parent.exists()


def test_the_size_limit_takes_the_oldest_even_when_the_clock_is_behind(tmp_path):
    future = plant(tmp_path, [-5001, -5002, -5003, -5004], size=300_000)
    album = SnapshotStore(tmp_path, 14, 1)
    album.tidy()
    assert [it.exists() for it in future] == [False, True, True, True]
    album.save(new := picture_path(tmp_path, *EventScript(run="two").cross(0)), bytes(300_000))
    assert set(tmp_path.rglob("*.jpg")) == {new, *future[2:]}


def test_a_clock_that_is_years_ahead_deletes_nothing_until_a_whole_term_has_passed(tmp_path, caplog):
    paths = plant(tmp_path, [3001, 3000, 1])
    SnapshotStore(tmp_path, 14, 1).tidy()
    assert all(it.exists() for it in paths)
    assert "in case the clock has jumped" in caplog.text
    SnapshotStore(tmp_path, 0.5, 1).tidy()
    assert not any(it.exists() for it in paths)


def test_pictures_wait_for_a_folder_that_fails_and_losses_are_counted(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(writer, "MAX_JPEG_BYTES", 10_000)
    (tmp_path / "door").touch()
    story = EventScript()
    with snapshots(tmp_path) as output:
        for at in range(12):
            publish(output, last := story.cross(at))
            show(output, story, at, LARGE, 0)
        wait_for(lambda: "will try again" in caplog.text and "has lost 1 picture" in caplog.text)
        publish(output, elsewhere := EventScript("yard").cross(0))
        output.publish_frame({"camera": "yard", "frame": 1, "time": 0, "detections": []}, grey(0))
        wait_for(lambda: find_picture(tmp_path, *elsewhere))
        (tmp_path / "door").unlink()
    assert find_picture(tmp_path, *last)
    assert f"could not write {13 - len(list(tmp_path.rglob('*.jpg')))} picture(s) in all" in caplog.text
    assert caplog.text.count("will try again") == 1


def test_a_path_that_is_no_folder_is_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(SightdError, match=r"not a folder; set outputs\.snapshots\.path"), snapshots(tmp_path / "file"):
        pass


def test_the_default_is_the_services_folder_or_else_a_private_one(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path))
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/other")
    with snapshots(None) as output:
        assert output.path == tmp_path / "sightd/snapshots"
    assert (tmp_path / "sightd").stat().st_mode & 0o777 == 0o700
    monkeypatch.setenv("STATE_DIRECTORY", "/var/lib/sightd")
    assert str(SnapshotsOutput(SnapshotsOptions())) == "/var/lib/sightd/snapshots"
