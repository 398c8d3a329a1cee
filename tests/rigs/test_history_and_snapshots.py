"""The history and the pictures under kill -9, on a full disk, and for a reader who may not write."""

import contextlib
import json
import os
import random
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sightd.core.messages import message
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins.outputs.common.media.filenames import find_picture
from sightd.plugins.outputs.history.queries import Selection, count_events, find_events
from tests.support.daemon import SIGHTD, running_daemon, wait_for
from tests.support.events import EventScript
from tests.support.needs import ROOT, program
from tests.support.outputs.disks import fill, small_disk
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin

pytestmark = pytest.mark.rig

WRITER = """
import dataclasses, itertools, sys, time
from pathlib import Path
from sightd.plugins.outputs.history import output as history
from tests.support.events import EventScript
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin

history.POLICY = dataclasses.replace(history.POLICY, rest=0)
script = EventScript(run=sys.argv[2])
with serving(plugin("history", path=Path(sys.argv[1]), max_megabytes=1)) as output:
    for at in itertools.count():
        output.publish(script.cross(at / 1000, "gate" * 200))
        time.sleep(0.0002)
"""
OUTPUTS = {"socket": {"path": "s.sock"}, "history": {"path": "kept/h.db"}, "snapshots": {"path": "kept/seen"}}
CAMERAS = {"door": {"source": str(ROOT / "plugins/sources/samples/astronaut.jpg"), "loop": True, "fps": 10}}


def total(path):
    return sum(row["count"] for row in count_events(path, Selection())) if path.exists() else 0


def read_only(folder, *arguments):
    """`sightd events` where it can write nothing, though it is root."""
    script = 'mount --bind -o ro "$0" "$0" && exec "$@"'
    command = [program("unshare"), "--mount", "sh", "-c", script, folder, *SIGHTD, "events", "--json", *arguments]
    if os.geteuid():
        pytest.skip("needs root")
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_the_releases_files_open_whole_for_a_reader_who_may_not_write(tmp_path):
    shutil.copytree(ROOT / "tests/compatibility/released", folder := tmp_path / "released")
    assert [os.path.exists(event["picture"]) for event in read_only(folder, folder)] == [True] * 8


def test_a_kill_in_the_midst_of_writing_and_pruning_loses_nothing_that_was_committed(tmp_path):
    path, rng, committed = tmp_path / "h.db", random.Random(1), 0
    for run in range(3):
        with subprocess.Popen([sys.executable, "-c", WRITER, path, str(run)], cwd=ROOT) as writer:
            try:
                wanted = committed + rng.randrange(400, 600)
                while (committed := total(path)) < wanted:
                    assert writer.poll() is None
                    time.sleep(0.02)
            finally:
                writer.kill()
        assert total(path) >= committed
    assert read_only(tmp_path, path, "--counts")[0]["count"] == total(path)
    with contextlib.closing(sqlite3.connect(path)) as connection:
        assert connection.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert connection.execute("SELECT sum(count) FROM totals").fetchone()[0] > 0


@pytest.mark.parametrize("at_start", [True, False], ids=["from the start", "later"])
def test_events_and_pictures_wait_for_room_on_a_full_disk(tmp_path, caplog, at_start):
    script, frame, events = EventScript(), frame_from_rgb(np.zeros((48, 64, 3), np.uint8)), []

    def cross(times):
        for _ in range(times):
            events.extend(script.cross(len(events)))
            detections = message("detections", camera="door", frame=script.frame, width=64, height=48, detections=[])
            outputs.publish_frame(frame, detections, events[-1:])

    with small_disk(tmp_path / "disk", 2000) as disk, contextlib.ExitStack() as stack:
        path = disk / "h.db"
        with serving(plugin("history", path=path)) as earlier:
            earlier.publish(EventScript(run="earlier").cross(0))
        filler = at_start and fill(disk)
        outputs = stack.enter_context(serving(plugin("history", path=path), plugin("snapshots", path=disk / "seen")))
        if not at_start:
            cross(1)
            wait_for(lambda: total(path) == 2 and find_picture(disk / "seen", events[0]))
            filler = fill(disk)
        cross(50)
        wait_for(lambda: caplog.text.count("will try again") == 2)
        time.sleep(0.2)
        assert len(read_only(disk, path)) == total(path) == (1 if at_start else 2)
        filler.unlink()
        wait_for(lambda: total(path) == len(events) + 1 and all(find_picture(disk / "seen", event) for event in events))
    assert [record.levelname for record in caplog.records if record.levelname != "INFO"] == ["ERROR"] * 2


def test_a_daemon_detects_on_a_full_disk_and_its_events_outlive_a_kill_a_reload_and_a_stop(tmp_path):
    config, path = tmp_path / "sightd.yaml", tmp_path / "kept/h.db"
    with small_disk(tmp_path / "kept", 4000) as disk:
        filler = fill(disk)
        with running_daemon(tmp_path, None, CAMERAS, outputs=OUTPUTS) as daemon:
            first = daemon.expect("event", phase="start", label="person")
            wait_for(lambda: daemon.log.count("will try again") == 2)
            assert "/av/" not in Path(f"/proc/{daemon.process.pid}/maps").read_text()
            failed_at = time.time()
            wait_for(lambda: daemon.expect("detections")["time"] > failed_at)
            filler.unlink()
            wait_for(lambda: daemon.log.count("works again") == 2)
            assert first["id"] in [event["id"] for event in read_only(disk, config)]
        with running_daemon(tmp_path, None, CAMERAS, outputs=OUTPUTS) as daemon:
            second = daemon.expect("event", phase="start", label="person")
            config.write_text(config.read_text().replace('h.db"', 'h.db", "max_days": 5'))
            assert "reloaded" in daemon.reload()
            daemon.process.send_signal(signal.SIGTERM)
            assert daemon.process.wait() == 0
        kept = {event["id"]: event for event in read_only(disk, config)}
        assert (kept[first["id"]]["reason"], kept[second["id"]]["reason"]) == ("interrupted", "stopped")
        assert list(kept.values()) == find_events(path, Selection(), 50, disk / "seen")
        for event in kept.values():
            with Image.open(event["picture"]) as image:
                image.load()
