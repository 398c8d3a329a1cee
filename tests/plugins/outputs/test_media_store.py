import logging
import os
import shutil
from types import SimpleNamespace

from sightd.plugins.outputs.common.media import store as store_module
from sightd.plugins.outputs.common.media.filenames import clip_path, picture_path, set_kept
from sightd.plugins.outputs.common.media.folder import NOTE
from sightd.plugins.outputs.common.media.store import MediaStore
from tests.support.events import EventScript

DAY = 86_400


def plant(folder, ages, size=4096, camera="door", name=picture_path):
    script, paths = EventScript(camera), []
    for days in ages:
        paths.append(path := name(folder, *script.cross(-days * DAY)))
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(bytes(size))
        os.utime(path, (script.start - days * DAY,) * 2)
    return paths


def save(store, folder, count, size, camera="door"):
    script = EventScript(camera, run="two")
    paths = [picture_path(folder, *script.cross(0)) for _ in range(count)]
    for path in paths:
        store.save(path, bytes(size))
    return paths


def existing(paths):
    return [path.exists() for path in paths]


def test_old_files_go_and_the_users_own_stay(tmp_path):
    oldest, old, new, _ = paths = plant(tmp_path, [30, 15, 13, 0])
    clips = plant(tmp_path, [15, 1], name=clip_path)
    theirs = [old.with_name("holiday.jpg"), old.with_stem(f"{old.stem} copy"), tmp_path / old.name]
    theirs.append(tmp_path / "best" / old.parent.name / old.name)
    for path in theirs:
        path.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(old, path)
    MediaStore(tmp_path, 14, 1).prune()
    assert set(tmp_path.rglob("*.jpg")) == {new, paths[-1], *theirs}
    assert existing(clips) == [True, True]
    MediaStore(tmp_path, 14, 1, ".mp4").prune()
    assert existing([oldest.parent, *clips]) == [False, False, True]


def test_with_no_usable_note_the_newest_file_is_the_last_time_known(tmp_path):
    paths = plant(tmp_path, [35, 25, 20])
    (tmp_path / NOTE).write_text('{"version": 2, "clock": {"believed": "?"}}')
    MediaStore(tmp_path, 14, 1).prune()
    assert existing(paths) == [False, True, True]


def test_the_size_limit_takes_the_oldest_even_when_the_clock_is_behind(tmp_path):
    future = plant(tmp_path, [-5001, -5002, -5003, -5004], size=300_000)
    store = MediaStore(tmp_path, 14, 1)
    store.prune()
    assert existing(future) == [False, True, True, True]
    new = save(store, tmp_path, 1, 300_000)
    assert set(tmp_path.rglob("*.jpg")) == {*new, *future[2:]}


def test_a_busy_camera_does_not_evict_a_quiet_one(tmp_path, caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    quiet, store = plant(tmp_path, [3, 2, 1], size=100_000, camera="quiet"), MediaStore(tmp_path, 14, 1)
    busy = save(store, tmp_path, 20, 100_000, "busy")
    assert (existing(quiet), existing(busy)) == ([True] * 3, [False] * 14 + [True] * 6)
    assert caplog.messages[-1] == f"deleted 1 file(s) from {tmp_path}, to stay within its limit: 1 of busy"
    monkeypatch.setattr(store_module, "MAX_FILES", 8)
    store.prune()
    assert (sum(existing(quiet)), sum(existing(busy))) == (3, 4)


def test_a_file_with_several_names_counts_once_also_after_a_restart(tmp_path):
    store, paths = MediaStore(tmp_path, 14, 1), save(MediaStore(tmp_path, 14, 1), tmp_path, 9, 1)
    for first in range(0, 9, 3):
        store.save(paths[first], bytes(300_000))
        for path in paths[first + 1 : first + 3]:
            store.share(paths[first], path)
    (store := MediaStore(tmp_path, 14, 1)).prune()
    assert all(existing(paths))
    store.save(picture_path(tmp_path, *EventScript(run="three").cross(0)), bytes(300_000))
    assert sum(existing(paths)) == 6


def test_files_marked_to_keep_are_outside_both_limits(tmp_path):
    old, recent, other = plant(tmp_path, [30, 1, 0], size=300_000)
    set_kept(old, keep=True)
    (store := MediaStore(tmp_path, 14, 1)).prune()
    set_kept(recent, keep=True)
    new = save(store, tmp_path, 3, 300_000)
    assert existing([old, recent, other, *new]) == [True, True, False, True, True, True]
    set_kept(old, keep=False)
    MediaStore(tmp_path, 14, 1).prune()
    assert existing([old, recent]) == [False, True]


def test_on_a_nearly_full_disk_the_store_stops_growing_but_does_not_empty_itself(tmp_path, monkeypatch):
    disk = SimpleNamespace(total=10**10, free=10**8)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: disk)
    monkeypatch.setattr(store_module, "_MIN_CEILING", 0)
    plant(tmp_path, [1] * 10)
    (store := MediaStore(tmp_path, 14, 1)).prune()
    assert existing(save(store, tmp_path, 30, 4096))[-9:] == [True] * 9
    assert len(list(tmp_path.rglob("*.jpg"))) in (9, 10)
    disk.free *= 3
    assert all(existing(save(store, tmp_path, 30, 4096, "yard")))


def test_a_picture_that_a_power_cut_left_empty_is_removed(tmp_path):
    paths = plant(tmp_path, [1], size=0) + plant(tmp_path, [0])
    MediaStore(tmp_path, 14, 1).prune()
    assert existing(paths) == [False, True]
