"""Reviewing events in Chromium, on a real daemon whose history begins with two days long ago."""

import contextlib
import os
import re
import signal
from dataclasses import replace
from datetime import datetime
from urllib.parse import urljoin
from zoneinfo import ZoneInfo

import pytest

from sightd.core.clips import Clip
from sightd.imaging.frames import frame_from_rgb
from sightd.imaging.jpeg import encode_picture
from sightd.imaging.scaler import Scaler
from sightd.plugins.outputs.common.media.filenames import clip_path, is_kept, picture_path
from sightd.plugins.outputs.history.database import connect
from sightd.plugins.outputs.history.outages import Outage
from sightd.plugins.outputs.history.store import Store, row_of, write_rows
from tests.support.daemon import DEADLINE, running_daemon
from tests.support.events import EventScript
from tests.support.outputs.browser import ODD, PHONE, visiting
from tests.support.servers import free_port
from tests.support.toy import scene, write_toy_model, write_video

pytestmark = pytest.mark.rig

TOKEN = "open-sesame"
NEW_YORK = {"timezone_id": "America/New_York", "locale": "en-GB"}
# This day has 25 hours, with 01:30 twice.
MIDNIGHT = datetime(2025, 11, 2, tzinfo=ZoneInfo("America/New_York")).timestamp()
HOUR = 3600


def write_past(folder):
    """Two people cross the gate every hour for 30 hours, from 23:30 the day before. Returns their visits."""
    script, events, visits = EventScript(ODD, start=MIDNIGHT), [], []
    for number in range(60):
        at = (number // 2 - 0.5) * HOUR + 60 * (number % 2)
        events += (started := script.arrive(at, number))
        visits += started
        events += [event | {"track": number} for event in script.cross(at + 1, direction=("in", "out")[number % 2])]
        events += script.leave(at + 9, number)
    picture = replace(encode_picture(frame_from_rgb(scene()), 256, Scaler()), box=(0.25, 0.5, 0.5, 0.75))
    for visit in visits:
        picture_path(folder / "media", visit).parent.mkdir(parents=True, exist_ok=True)
        picture_path(folder / "media", visit).write_bytes(picture.render_file(256))
    clips = []
    for visit, codec in ((visits[-2], "libx264"), (visits[-3], "mpeg4")):
        path = write_video(clip_path(folder / "media", visit), [scene()] * 40, 10, codec)
        clips.append(Clip(ODD, path, {visit["id"]: 2.5}))
    store = Store(folder / "history.db", 36_500, 100)
    store.write([*map(row_of, events)], [Outage(ODD, MIDNIGHT + 5 * HOUR, MIDNIGHT + 6 * HOUR, "offline", "")], clips)
    store.close()
    return visits


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """At the door a red square stands still. Yields the daemon, the start of an address, and the old visits."""
    folder, port = tmp_path_factory.mktemp("review"), free_port()
    visits = write_past(folder)
    door = {"source": write_video(folder / "red.mp4", [scene()] * 20, 10), "loop": True, "fps": 5}
    door["lines"] = {"step": [[0.9, 0], [0.9, 1]]}
    outputs = {"socket": {"path": "s.sock"}, "web": {"port": port, "token": TOKEN}}
    outputs |= {"history": {"path": "history.db", "max_days": 36_500}}
    outputs |= {"snapshots": {"path": "media", "max_days": 36_500}}
    model = write_toy_model(folder / "toy")
    with running_daemon(folder, model, {"door": door}, backend="numpy", outputs=outputs) as daemon:
        daemon.expect("event")
        yield daemon, f"http://127.0.0.1:{port}/?token={TOKEN}#", visits


def test_days_and_hours_are_the_browsers_also_when_its_clock_goes_back(house, browser, expect):
    _, site, _ = house
    with visiting(browser, **NEW_YORK) as context:
        page = context.new_page()
        rows = page.locator("#visitors .visitor")
        page.goto(f"{site}events&label=person")
        page.get_by_text("Show older").click()
        expect(rows).to_have_count(60)
        expect(page.get_by_text("Show older")).to_be_hidden()
        expect(page.locator(".day")).to_have_text([re.compile(f"{day} November 2025") for day in (3, 2, 1)])
        expect(page.locator(".notes")).to_contain_text("America/New_York")
        expect(rows.first).to_have_text(re.compile(rf"Person\s+3:31:01\s+{re.escape(ODD)} · 9 s\s+Crossed gate: out"))
        assert page.locator("img[src=x]").count() == 0

        page.get_by_role("textbox", name="Day").fill("2025-11-02")
        expect(page.locator(".timeline .total")).to_have_text("50 visitors")
        expect(page.get_by_role("radio")).to_have_count(25)
        expect(page.locator(".timeline li")).to_have_text(f"{ODD} was offline from 4:00 for 60 min")
        page.get_by_role("radio").nth(1).click()
        expect(rows.locator(".when")).to_have_text(["1:31:01", "1:30:01"])
        first = rows.first.locator("a").get_attribute("href")
        page.keyboard.press("ArrowRight")
        expect(page).to_have_url(re.compile("#events&label=person&day=2025-11-02&hour=2$"))
        expect(rows.first.locator("a")).not_to_have_attribute("href", re.compile(first.split("&")[0] + "&"))
        expect(rows.locator(".when")).to_have_text(["1:31:01", "1:30:01"])
        expect(page.get_by_role("radio").nth(2)).to_be_focused()

        page.goto(f"{site}counts&day=2025-11-03")
        expect(page.locator(".totals li")).to_have_text(["4 in", "4 out", "0 left", "0 right"])
        expect(page.locator(".by-day").first.locator("td")).to_have_text(["4", "4", "25", "25", "1", "1"] + ["0"] * 8)


def test_an_event_plays_from_its_start_and_is_kept_and_deleted_on_a_phone(house, browser, expect):
    daemon, site, visits = house
    with visiting(browser, **PHONE) as context:
        page = context.new_page()
        page.goto(f"{site}events&label=person")
        page.locator("#visitors a").nth(1).tap()
        expect(page.locator(".deeds li")).to_have_text([re.compile("In view 9 s"), re.compile("Crossed gate: in")])
        expect(page.locator(".screen img")).to_have_js_property("naturalWidth", 256)
        page.get_by_text("Play clip").tap()
        expect(page.locator("video")).to_have_js_property("ended", True)
        assert page.evaluate("document.querySelector('video').played.start(0)") == pytest.approx(2.5, abs=0.15)
        with page.expect_download() as download:
            page.get_by_label("Download the clip").tap()
        assert download.value.path().read_bytes() == clip_path(daemon.folder / "media", visits[-2]).read_bytes()
        page.get_by_text("☆ Keep").tap()
        expect(page.locator(".keep")).to_have_text("★ Kept")
        assert is_kept(clip_path(daemon.folder / "media", visits[-2]))
        page.get_by_role("button", name="Not a person").tap()
        expect(page.locator("#toast")).to_contain_text("last 2,000 events")

        page.get_by_text("Older →").tap()
        expect(page.locator(".player .notice")).to_contain_text("cannot play")
        assert page.evaluate("document.documentElement.scrollWidth") == PHONE["viewport"]["width"]
        page.locator(".delete").tap()
        page.locator("#question").get_by_text("Delete", exact=True).tap()
        expect(page).to_have_url(re.compile(f"#event={visits[-4]['id']}&label=person$"))
        assert not clip_path(daemon.folder / "media", visits[-3]).exists()
        page.go_back()
        expect(page.locator("#visitors a").nth(1)).to_contain_text("Kept")
        expect(page.locator("#visitors a").nth(2)).to_have_attribute("href", re.compile(f"{visits[-4]['id']}&"))
        page.goto(f"{site}event={visits[-3]['id']}")
        expect(page.locator(".event .empty")).to_contain_text("not kept")


def test_the_list_tells_the_truth_when_things_fail_and_after_midnight(house, browser, expect):
    daemon, site, _ = house
    with visiting(browser) as context:
        page = context.new_page()
        row = page.locator("#visitors .visitor").first
        page.clock.install()
        page.route("**/page/visitors?*", lambda route: route.fulfill(status=503, json={"error": "the disk is slow"}))
        page.route("**/page/events/*.jpg?*", lambda route: route.abort(), times=1)
        page.goto(f"{site}events&camera=door")
        expect(page.get_by_text("The events could not be loaded. The disk is slow.")).to_be_visible()
        expect(page.get_by_text("Nothing")).to_have_count(0)
        page.unroute("**/page/visitors?*")
        expect(row.locator("img")).to_have_js_property("naturalWidth", 80)
        expect(row.locator(".where")).to_have_text("door · in view")
        os.kill(daemon.process.pid, signal.SIGSTOP)
        try:
            page.clock.fast_forward(5000)
            expect(row.locator(".where")).to_have_text("door · was in view")
            expect(page.locator(".day")).to_have_text(["Today"])
            page.clock.fast_forward(24 * HOUR * 1000)
            expect(page.locator(".day")).to_have_text(["Yesterday"])
        finally:
            os.kill(daemon.process.pid, signal.SIGCONT)
        expect(row.locator(".where")).to_have_text("door · in view")


def test_by_keyboard_a_false_alarm_is_marked_and_undone_and_no_row_moves_meanwhile(house, browser, expect):
    daemon, site, _ = house
    with visiting(browser) as context:
        page = context.new_page()
        links = page.locator("#visitors a")
        page.goto(f"{site}events&camera=door")
        expect(links).to_have_count(1)
        # The timeline's hours are one stop.
        page.get_by_role("button", name="The day after").focus()
        for _ in range(3):
            if not page.locator("#visitors a:focus").count():
                page.keyboard.press("Tab")
        expect(links).to_be_focused()
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Not a red").press("Enter")
        expect(page.get_by_text("Undo “Not a red”")).to_be_focused()
        expect(page.locator(".deeds")).not_to_contain_text("going on")
        page.go_back()
        expect(links.first).to_be_focused()
        expect(links.first).to_contain_text("Not a red")

        # In a camera's first seconds, the square would be a new visitor once its mark is undone.
        assert context.request.post(urljoin(site, "page/detection"), data={"camera": "door", "on": False}).ok
        marks = context.new_page()
        marks.goto(f"{site}marks")
        marks.get_by_role("button", name="Undo").press("Enter")
        expect(marks.get_by_text("There are none")).to_be_visible()
        with contextlib.closing(connect(daemon.folder / "history.db", DEADLINE)) as connection, connection:
            write_rows(connection, [*map(row_of, EventScript("door", "other").cross(0))])
        page.evaluate("dispatchEvent(new Event('focus'))")
        expect(page.locator(".news")).to_have_text("↑ 1 new visitor")
        expect(links).to_have_count(1)
        expect(links.first).to_be_focused()
        expect(links.first).not_to_contain_text("Not a red")
        page.locator(".news").press("Enter")
        expect(links).to_have_count(2)
        assert len(set(links.all_inner_texts())) == 2


def test_without_a_history_or_snapshots_the_page_shows_what_is_in_memory(tmp_path, toy_model, browser, expect):
    door = {"source": write_video(tmp_path / "red.mp4", [scene()] * 20, 10), "loop": True, "fps": 5}
    outputs = {"socket": {"path": "s.sock"}, "web": {"port": (port := free_port())}}
    with (
        running_daemon(tmp_path, toy_model, {"door": door}, backend="numpy", outputs=outputs) as daemon,
        visiting(browser) as context,
    ):
        daemon.expect("detections")
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/#events")
        expect(page.locator(".notes")).to_contain_text("until sightd restarts")
        page.get_by_role("link", name="Red").click()
        expect(page.locator(".screen img")).to_have_js_property("naturalWidth", 256)
        expect(page.locator(".facts").get_by_role("button")).to_have_text(["Not a red"])
