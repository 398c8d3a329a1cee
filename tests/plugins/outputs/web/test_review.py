import asyncio
import io
import json
import time
from dataclasses import replace

import pytest
from PIL import Image

from sightd.core.secret import Secret
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.jpeg import crop_to_object, encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.outputs.common.media.filenames import is_kept, picture_path
from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.history.store import Store, row_of
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions
from tests.support.events import EventScript
from tests.support.outputs.runtime import plugin, running_outputs
from tests.support.outputs.web import ODD_NAME, in_loop, serving
from tests.support.toy import cell_box, scene

START = 1_800_000_000


def afternoon(start=START):
    """A person who crosses the gate and leaves, and a car that stays."""
    door, yard = EventScript(ODD_NAME, start=start), EventScript("yard", start=start)
    person = door.arrive(0, 99), door.arrive(1, 99, "zone", "porch"), door.cross(2), door.leave(30, 99)
    return [event for batch in (*person, yard.arrive(100, label="car")) for event in batch]


def keep_history(site, folder, events):
    store = Store(folder / "history.db", 1, 1)
    store.write([*map(row_of, events)])
    store.close()
    site.daemon.options["history"] = HistoryOptions(folder / "history.db")


@pytest.mark.parametrize("has_history", [True, False])
@in_loop
async def test_events_are_selected_and_paged_the_newest_first(has_history, tmp_path):
    async def starts(query):
        return [event["since"] - START for event in (await site.get(f"/events?{query}")).json()["events"]]

    async with serving() as site:
        if has_history:
            keep_history(site, tmp_path, afternoon())
        else:
            site.outputs.publish(*afternoon())
        for query, expected in {
            "camera=&label=&kind=&zone=&since=&until=&limit=&cursor=": [100, 2, 1, 0],
            "label=vehicle": [100],
            "kind=zone&kind=line": [2, 1],
            "zone=porch&camera=yard": [],
            f"since={START + 10}&until={START + 100}": [1, 0],
            "since=2027-01-15T09:01+01:00": [100],
        }.items():
            assert await starts(query) == expected, query
        first = (await site.get("/events?limit=3")).json()
        last = (await site.get(f"/events?limit=3&cursor={first['next']}")).json()
        (visit,) = last["events"]
        assert (len(first["events"]), last["next"], visit["camera"], visit["duration"]) == (3, None, ODD_NAME, 30)
        assert visit["page_url"].endswith(f"/#event={visit['id']}")

        shown = (await site.get(f"/page/visitor?event={first['events'][1]['id']}")).json()
        assert [event["kind"] for event in shown["events"]] == ["visit", "zone", "line"]
        assert (shown["id"], shown["newer"], shown["older"]) == (visit["id"], first["events"][0]["id"], None)
        assert (await site.get("/page/visitor?event=")).status == 404


@in_loop
async def test_a_bad_query_or_history_is_an_error_and_never_an_empty_list(tmp_path):
    async with serving() as site:
        for query, reason in {
            "camra=door": 'did you mean "camera"',
            "limit=0": "from 1 to 500",
            "limit=%C2%B2": "from 1 to 500",
            "since=nan": "since: expected a time",
            f"until={'9' * 400}": "until: expected a time",
            "since=9&until=1": "later than",
            "cursor=x": "not a cursor",
        }.items():
            answer = await site.get(f"/events?{query}")
            assert (answer.status, reason in answer.json()["error"]) == (400, True), query
        assert (await site.get("/page/activity?since=0")).status == 400
        site.daemon.options["history"] = HistoryOptions(path := tmp_path / "history.db")
        assert (await site.get("/events")).json() == {"events": [], "next": None}
        path.write_text("Not a database. " * 99)
        assert [(await site.get(route)).status for route in ("/events", "/page/visitors")] == [503, 503]


@in_loop
async def test_a_visitor_is_kept_and_deleted_with_all_its_events_and_pictures(tmp_path):
    async def post(visitor, action, **fields):
        headers = {"Content_Type": "application/json", "Authorization": "Bearer key"}
        return await site.get(f"/page/visitors/{visitor['visitor']}/{action}", "POST", json.dumps(fields), **headers)

    async def listed():
        return (await site.get("/page/visitors?token=key")).json()["visitors"]

    events = afternoon(time.time() - 200)
    paths = list(dict.fromkeys(picture_path(tmp_path, event) for event in events))
    for path in paths:
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(b"picture")
    async with serving(token=Secret("key")) as site:
        keep_history(site, tmp_path, events)
        site.daemon.options["snapshots"] = SnapshotsOptions(tmp_path)
        car, person = await listed()
        assert (await post(person, "keep", keep=True)).status == 200
        assert [visitor["keep"] for visitor in await listed()] == [False, True]
        assert [*map(is_kept, paths)] == [True, True, True, False]
        assert "still going on" in (await post(car, "delete")).json()["error"]
        assert [(await post(person, "delete")).status for _ in range(2)] == [200, 400]
        assert await listed() == [car]
        assert [path.exists() or is_kept(path) for path in paths] == [False, False, False, True]


@pytest.mark.parametrize("from_file", [False, True])
@in_loop
async def test_a_rows_picture_shows_the_object_where_the_picture_has_it(from_file, tmp_path):
    """The event's own box is elsewhere, as it is once the object has moved on."""
    script, size = EventScript(), (512, 512)
    async with serving() as site:
        site.show(
            events=(events := script.arrive(0, box=cell_box(0))), picture=scene(size=size), box=cell_box(1, 2, size)
        )
        if from_file:
            path = picture_path(tmp_path, events[0])
            path.parent.mkdir(parents=True)
            await asyncio.to_thread(path.write_bytes, (await site.get(f"/events/{events[0]['id']}/picture.jpg")).body)
        crop = (await site.get(f"/page/events/{events[0]['id']}.jpg")).body
    if from_file:
        async with serving() as site:
            keep_history(site, tmp_path, events)
            site.daemon.options["snapshots"] = SnapshotsOptions(tmp_path)
            crop = (await site.get(f"/page/events/{events[0]['id']}.jpg")).body
            path.write_bytes(path.read_bytes()[:900])
            assert (await site.get(f"/page/events/{events[0]['id']}.jpg")).status == 404
    image = Image.open(io.BytesIO(crop))
    assert image.size == (160, 160)
    assert image.getchannel("R").point(lambda level: level > 170).getbbox() == pytest.approx((16, 16, 144, 144), abs=2)


@in_loop
async def test_a_still_from_the_record_stream_is_cropped_by_its_events_box_which_is_not_drawn(tmp_path):
    (event,) = EventScript().cross(0)
    small, still = (encode_picture(frame_from_rgb(scene(size=(side, side))), side, Scaler()) for side in (128, 512))
    async with running_outputs(plugin("snapshots", path=tmp_path, from_record_source=True)) as outputs:
        outputs.call("publish_picture", event, replace(small, box=(0.25, 0.5, 0.5, 0.75)))
        outputs.call("publish_still", event, still)
    crop = Image.open(io.BytesIO(crop_to_object(picture_path(tmp_path, event).read_bytes(), 192)))
    assert (crop.size, crop.getchannel("G").getextrema()[1] < 100) == ((160, 160), True)
