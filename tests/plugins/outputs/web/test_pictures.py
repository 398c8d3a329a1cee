import asyncio
import io
import os
import shutil
import time
from urllib.parse import quote

import numpy as np
import pytest
from PIL import Image

from sightd.plugins.outputs.common.media.filenames import picture_path
from sightd.plugins.outputs.history.output import HistoryOptions
from sightd.plugins.outputs.history.store import Store, row_of
from sightd.plugins.outputs.snapshots.output import SnapshotsOptions
from sightd.plugins.outputs.web import media, pictures
from tests.support.events import EventScript
from tests.support.outputs.web import ODD_NAME, camera_stats, in_loop, serving


async def next_picture(viewer):
    while (content := await viewer.next())["type"] != "picture":
        pass
    return content


async def playing(site, waiting, **looks):
    """Shows frames, each unlike the one before, until `waiting` is done."""
    task, frame = asyncio.ensure_future(waiting), 0
    while not task.done():
        site.show(frame=(frame := frame + 1), column=frame % 4, **looks)
        await asyncio.wait([task], timeout=0.002)
    return task.result()


@in_loop
async def test_a_picture_is_encoded_once_for_all_and_never_for_nobody():
    async with serving() as site:
        await site.listen("/messages")
        assert site.show() == 0
        viewers = [await site.listen("/page/live") for _ in range(3)]
        assert site.show() == 1
        assert len({(await next_picture(viewer))["jpeg"] for viewer in viewers}) == 1
        for viewer in viewers:
            viewer.writer.close()
        while await site.metric("sightd_web_viewers"):
            pass
        assert site.show(ODD_NAME) == 0
        assert await site.metric("sightd_web_pictures_total") == 1


@in_loop
async def test_boxes_belong_to_the_picture_that_they_come_with():
    async with serving(fps=30) as site:
        viewer = await site.listen("/page/live")
        for _ in range(4):
            picture = await playing(site, next_picture(viewer))
            red = Image.open(io.BytesIO(picture["jpeg"])).getchannel("R").point(lambda level: level > 128)
            assert list(red.getbbox()) == picture["detections"][0]["box"]


@pytest.mark.parametrize(("fps", "share"), [(0.1, 1), (30, 1e-9)])
@in_loop
async def test_the_rate_and_the_share_of_the_cpu_each_hold_pictures_back(fps, share, monkeypatch):
    monkeypatch.setattr(pictures, "CPU_SHARE", share)
    async with serving(fps=fps) as site:
        await playing(site, next_picture(await site.listen("/page/live")))
        await playing(site, asyncio.sleep(0.1))
        assert await site.metric("sightd_web_pictures_total") == 1


@in_loop
async def test_a_viewer_that_does_not_read_delays_nobody_and_skips_to_the_newest(monkeypatch):
    monkeypatch.setattr(pictures, "CPU_SHARE", 1)
    noise = np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8)
    async with serving(fps=30) as site:
        slow, quick = await site.listen("/page/live"), await site.listen("/page/live")
        for _ in range(10):
            await playing(site, next_picture(quick), picture=noise)
        site.outputs.publish(site.daemon.hello())
        types = []
        while types.count("hello") < 2:
            types.append((await slow.next())["type"])
        assert 0 < types.count("picture") < 8


@in_loop
async def test_the_latest_picture_is_small_enough_and_never_that_of_a_dead_camera():
    address = f"/picture.jpg?camera={quote(ODD_NAME)}"
    async with serving(longest_side=160) as site:
        answer = await playing(site, site.get(address), camera=ODD_NAME)
        assert Image.open(io.BytesIO(answer.body)).size == (160, 80)
        for fault in ({"problem": "no result for 9 s"}, {"detecting": False}, {"state": "ended"}):
            site.daemon.cameras[ODD_NAME] = camera_stats(**fault)
            assert (await site.get(address)).status == 503
        assert [(await site.get(f"/picture.jpg{query}")).status for query in ("", "?camera=x")] == [400, 404]


@in_loop
async def test_a_request_waits_a_moment_for_the_picture_of_a_new_event(monkeypatch):
    monkeypatch.setattr(media, "FIRST_PICTURE_SECONDS", 60)
    script = EventScript()
    async with serving() as site:
        site.outputs.publish(*(events := script.arrive(0)))
        request = asyncio.create_task(site.get(f"/page/events/{events[0]['id']}.jpg"))
        assert (await site.get("/page/events/unknown.jpg")).status == 404
        await asyncio.sleep(0.1)
        site.show(frame=script.frame)
        assert (await request).status == 200

        monkeypatch.setattr(media, "FIRST_PICTURE_SECONDS", 0.01)
        site.outputs.publish(*(events := script.cross(1)))
        assert (await site.get(f"/page/events/{events[0]['id']}.jpg")).status == 404


@pytest.mark.parametrize("planted", [None, "file", "day", "camera", "pipe"])
@in_loop
async def test_kept_events_come_with_their_files_but_no_link_is_followed(planted, tmp_path):
    (event,) = EventScript(ODD_NAME, start=time.time() - 60).cross(0)
    store = Store(tmp_path / "history.db", 1, 1)
    store.write([row_of(event)])
    store.close()
    path = picture_path(tmp_path / "snapshots", event)
    path.parent.mkdir(parents=True)
    path.write_bytes(b"kept")
    if planted == "pipe":
        path.unlink()
        os.mkfifo(path)
    elif planted:
        moved = {"file": path, "day": path.parent, "camera": path.parent.parent}[planted]
        moved.symlink_to(shutil.move(moved, tmp_path / "outside"))
    async with serving() as site:
        site.daemon.options["history"] = HistoryOptions(tmp_path / "history.db")
        site.daemon.options["snapshots"] = SnapshotsOptions(tmp_path / "snapshots")
        assert [listed["camera"] for listed in (await site.get("/events")).json()["events"]] == [ODD_NAME]
        answer = await site.get(f"/events/{event['id']}/picture.jpg")
        assert (answer.status, answer.body == b"kept") == ((404, False) if planted else (200, True))
        for name in ("..", "..%2Fhistory.db%00", "%ff"):
            assert (await site.get(f"/page/events/{name}.jpg")).status == 404
