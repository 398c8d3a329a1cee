"""An event's files in the history and on the web, and keeping and deleting them."""

import asyncio
import json
from types import SimpleNamespace

import pytest

from sightd import SightdError
from sightd.cli.main import main
from sightd.core.clips import Clip
from sightd.core.secret import Secret
from sightd.plugins.outputs.clips.output import ClipsOptions
from sightd.plugins.outputs.common.media.filenames import clip_path, is_kept, picture_path
from sightd.plugins.outputs.history import changes
from sightd.plugins.outputs.history.changes import HistoryPaths, delete_events, keep_event, keep_events
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.history.queries import Selection, find_events
from sightd.plugins.outputs.history.store import Store, row_of
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions
from sightd.plugins.outputs.web.media import _GrowingFile
from tests.support.events import EventScript
from tests.support.outputs.runtime import plugin, running_outputs
from tests.support.outputs.web import in_loop, serving, until

DATA = bytes(range(256)) * 400


def plant(path, data=DATA):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(data)
    return path


class Stored:
    """Two crossings share a clip, and the second goes on in another."""

    def __init__(self, folder):
        script = EventScript()
        self.events = [*script.cross(0), *script.cross(3)]
        self.first, self.second = (event["id"] for event in self.events)
        self.paths = HistoryPaths(folder / "history.db", folder / "snapshots")
        self.shared, self.later = (plant(clip_path(folder / "clips", event)) for event in self.events)
        self.pictures = [plant(picture_path(self.paths.pictures, event)) for event in self.events]
        shared = Clip("door", self.shared, {self.first: 5.0, self.second: 8.0})
        self.write(self.events, [shared, shared, *[Clip("door", self.later, {self.second: 0.0})] * 2])

    def write(self, events, clips):
        store = Store(self.paths.history, 90, 100)
        store.write([row_of(event) for event in events], (), clips)
        store.close()

    def listed(self):
        return find_events(self.paths.history, Selection(), 10, self.paths.pictures)


@pytest.fixture
def stored(tmp_path):
    return Stored(tmp_path)


def test_an_event_lists_the_clips_that_are_still_there(stored):
    def clips():
        return [[event.get(key) for key in ("clip", "clip_offset", "later_clips")] for event in stored.listed()]

    assert clips() == [[str(stored.shared), 5, None], [str(stored.shared), 8, [str(stored.later)]]]
    stored.shared.unlink()
    assert clips() == [[None] * 3, [str(stored.later), 0, None]]


def test_a_clip_is_kept_while_any_of_its_events_is(stored, capsys):
    files = [stored.shared, stored.later, *stored.pictures]
    assert main(["keep", stored.second, "--json", "--config", str(stored.paths.history)]) == 0
    assert json.loads(capsys.readouterr().out)["keep"] is True
    assert list(map(is_kept, files)) == [True, True, False, True]
    keep_event(stored.paths, stored.first)
    assert "keep" not in keep_event(stored.paths, stored.second, False)
    assert list(map(is_kept, files)) == [True, False, True, False]
    stored.write([], [Clip("door", stored.later, {stored.first: 0.0})])
    assert is_kept(stored.later)
    assert main(["keep", "nothing", "--config", str(stored.paths.history)]) == 1
    assert "has no event with the id" in capsys.readouterr().err


@in_loop
async def test_what_a_kept_visitor_does_later_is_kept_too(tmp_path):
    paths, script = HistoryPaths(tmp_path / "history.db", tmp_path / "snapshots"), EventScript()
    daemon = SimpleNamespace(options_of={"snapshots": SnapshotsOptions(paths.pictures)}.get)
    async with running_outputs(plugin("history", path=paths.history), daemon=daemon) as outputs:
        outputs.publish(*script.arrive(0), *script.arrive(0, 2))
        await until(lambda: not outputs.stats()["history"].queued)
        keep_events(paths, find_events(paths.history, Selection(), 10)[:1], True)
        later = [*script.arrive(1, 1, "zone", "porch"), *script.arrive(1, 2, "zone", "porch")]
        outputs.publish(*later)
    assert ["keep" in event for event in find_events(paths.history, Selection(), 10)] == [True, False, True, False]
    assert [is_kept(picture_path(paths.pictures, event)) for event in later] == [True, False]


def test_a_clip_is_deleted_with_the_last_of_its_events_and_no_other_file_is(stored, tmp_path):
    stored.write([], [Clip("door", theirs := plant(tmp_path / "wedding.mp4"), {stored.second: 0.0})])
    keep_event(stored.paths, stored.second)
    delete_events(stored.paths, stored.listed()[1:])
    assert {path for path in tmp_path.rglob("*_*") if path.is_file()} == {stored.shared, stored.pictures[0]}
    delete_events(stored.paths, stored.listed())
    assert (stored.listed(), list(tmp_path.rglob("*.mp4"))) == ([], [theirs])
    stored.write(EventScript(run="two").arrive(0), [])
    with pytest.raises(SightdError, match="still going on"):
        delete_events(stored.paths, stored.listed())


def test_a_clip_stays_for_an_event_that_goes_on_in_it(stored):
    stored.write([], [Clip("door", stored.later, {stored.first: 0.0})])
    keep_event(stored.paths, stored.first)
    delete_events(stored.paths, stored.listed()[1:])
    assert [(path.exists(), is_kept(path)) for path in (stored.shared, stored.later)] == [(True, True)] * 2


def test_many_events_and_clips_take_one_search_that_locks_nobody_out(stored, monkeypatch):
    def traced(*arguments):
        connection = connect(*arguments)
        connection.set_trace_callback(lambda sql: sql.startswith("SELECT") and locked.append(connection.in_transaction))
        return connection

    locked = []
    monkeypatch.setattr(changes, "connect", traced)
    keep_events(stored.paths, stored.listed(), True)
    keep_events(stored.paths, stored.listed(), False)
    delete_events(stored.paths, stored.listed())
    assert locked == [False, False]
    assert (stored.listed(), list(stored.paths.history.parent.rglob("door_*"))) == ([], [])


@in_loop
async def test_clips_are_served_in_ranges_behind_the_token(stored, tmp_path):
    stored.write([], [Clip("door", plant(tmp_path / "wedding.mp4"), {stored.first: 0.0})])
    stored.later.write_bytes(b"later")
    async with serving(token=Secret("open-sesame")) as site:
        site.daemon.options["history"] = HistoryOptions(stored.paths.history)
        for name in ("clip.mp4", "picture.jpg"):
            assert (await site.get(f"/events/{stored.first}/{name}")).status == 401
            assert (await site.get(f"/events/nothing/{name}?token=open-sesame")).status == 404
        first, second = (f"/events/{event['id']}/clip.mp4?token=open-sesame" for event in stored.events)
        whole, part = await site.get(first), await site.get(first, Range="bytes=1000-1999")
        assert (whole.body, whole.headers["content-type"]) == (DATA, "video/mp4")
        assert (part.status, part.body) == (206, DATA[1000:2000])
        assert (await site.get(first, Range="bytes=999999-")).status == 416
        assert (await site.get(f"{second}&part=2")).body == b"later"
        assert (await site.get(f"{first}&part=2")).status == 404


@in_loop
async def test_a_new_events_files_are_waited_for_and_need_no_history(tmp_path):
    async with serving() as site:
        site.daemon.options["clips"] = ClipsOptions(tmp_path)
        (event,) = EventScript().arrive(0)
        site.show(events=[event])
        assert (await site.get(f"/events/{event['id']}/picture.jpg")).body.startswith(b"\xff\xd8")
        asking = asyncio.create_task(site.get(f"/events/{event['id']}/clip.mp4"))
        await asyncio.sleep(0.05)
        site.outputs.call("publish_clip", Clip("door", plant(clip_path(tmp_path, event)), {event["id"]: 5.0}))
        assert (await asking).body == DATA


@in_loop
async def test_a_long_stay_has_its_first_clip_when_memory_holds_only_the_later_one(stored):
    stored.later.write_bytes(b"later")
    async with serving() as site:
        site.daemon.options["history"] = HistoryOptions(stored.paths.history)
        site.show(events=stored.events[1:])
        site.outputs.call("publish_clip", Clip("door", stored.later, {stored.second: 0.0}))
        parts = [await site.get(f"/events/{stored.second}/clip.mp4?part={part}") for part in (1, 2)]
        assert [part.body for part in parts] == [DATA, b"later"]


@in_loop
async def test_a_clip_that_grows_while_it_is_sent_ends_at_its_announced_length(tmp_path):
    path, sent = plant(tmp_path / "clip.mp4"), []

    async def send(message):
        if not sent:
            path.write_bytes(DATA * 2)
        sent.append(message.get("body", b""))

    await _GrowingFile(path)({"type": "http", "method": "GET", "headers": []}, asyncio.Event().wait, send)
    assert b"".join(sent) == DATA


def test_a_growing_clip_makes_room_for_itself(tmp_path):
    async def report(paths):
        async with running_outputs(plugin("clips", path=tmp_path, max_megabytes=1)) as outputs:
            for path in paths:
                outputs.call("publish_clip", Clip("door", plant(path, bytes(300_000))))
                while outputs.stats()["clips"].queued:
                    await asyncio.sleep(0.002)
            outputs.call("publish_clip_problem", "door", "the disk is full")
            assert outputs.stats()["clips"].problem == "door: the disk is full"

    script = EventScript()
    asyncio.run(report(paths := [clip_path(tmp_path, *script.cross(at)) for at in range(5)]))
    assert [path.exists() for path in paths] == [False, False, True, True, True]
