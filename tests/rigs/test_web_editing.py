"""Changes on the real daemon's page, with Chromium."""

import asyncio
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import pytest

from sightd.core.geometry import polygon_problem
from sightd.core.rules import Line
from sightd.daemon.configuration import resolve_config
from sightd.daemon.control import ask_daemon
from tests.support.daemon import DEADLINE, wait_for
from tests.support.outputs.browser import ODD, PHONE, site, visiting
from tests.support.outputs.web import Site
from tests.support.servers import free_port

pytestmark = pytest.mark.rig

PORCH = {"points": [[0.1, 0.3], [0.6, 0.3], [0.6, 0.9], [0.1, 0.9]], "labels": ["red"], "loiter": 600}
GATE = {"points": [[0.8, 0.2], [0.8, 0.6]], "directions": {"left": "in", "right": "out"}}


class House:
    def __init__(self, daemon, port):
        self.daemon, self.port, self.config = daemon, port, daemon.folder / "sightd.yaml"
        (self.link,) = ask_daemon(self.config, "links")

    def camera(self, name):
        """As a command would load it."""
        return next(camera for camera in resolve_config(self.config).config.cameras if camera.name == name)

    def open(self, context, camera, *, is_signed_in=True):
        page = context.new_page()
        page.goto(f"{self.link if is_signed_in else self.link.partition('?')[0]}#{urlencode({'camera': camera})}")
        page.locator(".camera:visible .box").first.wait_for()
        return page

    def visits(self, camera):
        return [
            event["id"]
            for event in self.daemon.hello()["cameras"][camera].get("events", ())
            if event["kind"] == "visit"
        ]


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("editing")
    places = {"zones": {"porch": PORCH}, "lines": {"gate": GATE}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_RUNTIME_DIR", str(folder))
        patch.setenv("XDG_STATE_HOME", str(folder / "state"))
        with site(folder, port := free_port(), {ODD: places, "phone": places, "keys": {}}) as daemon:
            yield House(daemon, port)


@pytest.fixture
def house(running, _isolated, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(running.daemon.folder / "state"))
    return running


def wait_for_settings(page):
    """They replace the buttons and the drawing when they come, also in the midst of a click or a measurement."""
    page.locator("#live[aria-busy]").wait_for(state="detached")


def press(page, name):
    button = page.get_by_role("button", name=name).locator("visible=true").first
    button.wait_for()
    wait_for_settings(page)
    button.click()


def save(page, expect):
    with page.expect_response("**/page/settings"):
        page.get_by_role("button", name="Save").click()
    expect(page.locator(".editor")).to_have_count(0)
    wait_for_settings(page)


def flat(points):
    return pytest.approx(sum(map(tuple, points), ()), abs=0.012)


@pytest.mark.parametrize("camera", [ODD, "phone"], ids=["mouse", "touch"])
def test_what_is_drawn_is_saved_and_ends_no_visit(camera, house, browser, expect):
    def place(x, y):
        box = page.locator(".sketch").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def tap(*points):
        page.locator(".sketch").scroll_into_view_if_needed()
        for point in points:
            (page.touchscreen.tap if on_phone else page.mouse.click)(*place(*point))

    def drag(start, end):
        page.locator(".sketch").scroll_into_view_if_needed()
        start, end = place(*start), place(*end)
        if on_phone:
            for step, points in (("touchStart", [start]), ("touchMove", [end]), ("touchEnd", [])):
                touches = [{"x": x, "y": y} for x, y in points]
                devtools.send("Input.dispatchTouchEvent", {"type": step, "touchPoints": touches})
        else:
            page.mouse.move(*start)
            page.mouse.down()
            page.mouse.move(*end)
            page.mouse.up()

    on_phone, written = camera == "phone", house.config.read_bytes()
    visits = wait_for(lambda: house.visits(camera))
    with visiting(browser, **(PHONE if on_phone else {})) as context:
        page = house.open(context, camera)
        devtools = context.new_cdp_session(page)
        press(page, "Add a zone")
        tap((0.2, 0.2), (0.8, 0.2), (0.3, 0.7), (0.9, 0.995))
        expect(page.locator(".editor .warning")).to_contain_text("crosses itself")
        drag((0.3, 0.7), (0.9, 0.6))
        tap((0.85, 0.995))
        page.get_by_label("Name", exact=True).fill("porch")
        expect(page.locator(".editor .warning")).to_contain_text("already a zone")
        page.get_by_label("Name", exact=True).fill(ODD)
        assert page.evaluate("document.documentElement.scrollWidth") <= page.viewport_size["width"]
        save(page, expect)

        press(page, "porch")
        drag((0.35, 0.3), (0.35, 0.1))
        tap((0.1, 0.3))
        press(page, "Delete corner")
        save(page, expect)

        # Turned anticlockwise about its lower end, the line's left side comes to lie below it.
        press(page, "gate")
        drag((0.8, 0.2), (0.4, 0.6))
        page.get_by_role("combobox", name="Count", exact=True).select_option(label="Only “in” ↓")
        save(page, expect)
        expect(page.locator(".camera:visible .way")).to_have_text(["in 0"])
        arrow, tag = (page.locator(f".camera:visible .{name}").bounding_box() for name in ("arrow", "way"))
        assert tag["y"] > arrow["y"] + arrow["height"] / 2
        expect(page.get_by_role("button", name="porch")).to_contain_text("with points set on the page")
    rules = house.camera(camera).rules
    assert sum(rules.zones[ODD].points, ()) == flat([(0.2, 0.2), (0.8, 0.2), (0.9, 0.6), (0.9, 1), (0.85, 1)])
    assert sum(rules.zones["porch"].points, ()) == flat([(0.35, 0.1), *PORCH["points"][1:]])
    assert (rules.zones["porch"].labels, rules.zones["porch"].loiter) == (("red",), 600)
    assert rules.lines["gate"] == Line(rules.lines["gate"].points, None, "bottom", {"down": "in", "up": "out"}, "down")
    assert list(house.daemon.hello()["cameras"][camera]["zones"]) == ["porch", ODD]
    assert (house.visits(camera), house.config.read_bytes()) == (visits, written)
    assert f"the page at 127.0.0.1 changed the zone porch of {camera}" in house.daemon.log


def test_the_keyboard_is_enough_and_a_drawing_outlives_the_sign_in(house, browser, expect):
    def type_keys(*keys):
        for key in keys:
            page.keyboard.press(key)

    with visiting(browser) as context:
        page = house.open(context, "keys", is_signed_in=False)
        page.get_by_label("Add an ignore area").press("Enter")
        type_keys("Escape")
        expect(page.get_by_label("Add an ignore area")).to_be_focused()
        type_keys("Enter", "Tab", "Enter", "Shift+ArrowLeft", "+", "Shift+ArrowUp", "Tab", "Delete")
        type_keys("Tab", "Tab", *["Shift+ArrowDown"] * 3, "Escape")
        expect(page.get_by_role("button", name="Keep editing")).to_be_focused()
        type_keys("Enter")
        page.get_by_role("link", name="Events").press("Enter")
        page.get_by_role("button", name="Keep editing").press("Escape")
        page.get_by_role("button", name="Save").press("Enter")
        page.get_by_label("Link or token").fill(f" {house.link} ")
        type_keys("Enter")
        expect(page.locator("#toast")).to_have_text("Saved")
        assert page.url.endswith("#camera=keys")
        assert house.camera("keys").rules.other_labels.ignore == (
            ((0.25, 0.3), (0.475, 0.25), (0.7, 0.7), (0.3, 0.85)),
        )

        page.get_by_role("switch", name="Why did it not fire?").press("Space")
        expect(page.locator(".explained .tag")).to_have_text(["red: ignore"])
        press(page, "Ignored 1")
        press(page, "Remove")
        page.locator("#question .danger").press("Enter")
        press(page, "Everything")
        page.get_by_role("checkbox", name="green").press("Space")
        page.get_by_role("slider").press("ArrowRight")
        save(page, expect)
        expect(page.locator(".reasons ol")).to_contain_text("red is not among green")
        rules = house.camera("keys").rules
        assert (rules.labels, rules.threshold, rules.other_labels.ignore) == (("green",), 0.41, ())

        page.get_by_role("switch", name="Detect on keys").press("Space")
        expect(page.locator(".camera:visible .state")).to_have_text("Paused")
        page.get_by_role("switch", name="Armed").press("Space")
        wait_for(lambda: house.daemon.hello()["armed"] is False)


def test_a_refused_reload_shows_and_a_broken_file_does_not_stop_a_change(house, browser, expect):
    written = house.config.read_text()
    with visiting(browser) as context:
        page = house.open(context, ODD)
        house.config.write_text(written.replace('"loiter"', '"loitre"'))
        house.daemon.reload()
        expect(page.locator("#notices")).to_contain_text('did you mean "loiter"')
        expect(page.locator("#link")).to_have_text("Reload refused")
        press(page, "sure")
        page.get_by_role("slider").fill("55")
        save(page, expect)
        expect(page.get_by_role("button", name="55% sure")).to_contain_text("set on the page")
        # Once the file has overridden a change, taking that edit back does not revive it.
        for text, shown in ((json.dumps(json.loads(written) | {"threshold": 0.3}), "30%"), (written, "40%")):
            house.config.write_text(text)
            house.daemon.reload()
            expect(page.get_by_role("button", name=f"{shown} sure")).to_be_visible()
        expect(page.locator("#notices")).not_to_contain_text("reload")


def test_a_camera_explains_itself_only_while_someone_asks(house):
    async def wait_until(reader, *, is_explained):
        while "bytes" not in (content := await reader.next()) or ("rejected" in content) != is_explained:
            pass

    async def look():
        pages = Site(house, house.port)
        plain = await pages.listen("/page/live?only=phone")
        await wait_until(plain, is_explained=False)
        asking, program = (
            await pages.listen("/page/live?only=phone&explain"),
            await pages.listen("/messages?cameras=phone"),
        )
        await wait_until(asking, is_explained=True)
        assert not [content for content in [await program.next() for _ in range(3)] if "rejected" in content]
        await wait_until(plain, is_explained=True)
        asking.writer.close()
        await wait_until(plain, is_explained=False)
        for writer in pages.writers:
            writer.close()

    # Playwright has this thread's event loop.
    with ThreadPoolExecutor(1) as thread:
        thread.submit(asyncio.run, asyncio.wait_for(look(), DEADLINE)).result()


def test_the_page_refuses_the_same_zones_as_the_configuration(house, browser):
    chance = random.Random(0)
    grid = [(x / 10, y / 10) for x in range(4) for y in range(4)]
    zones = [chance.sample(grid, chance.randint(3, 6)) for _ in range(500)]
    with visiting(browser) as context:
        page = context.new_page()
        page.goto(house.link)
        check = "async (zones) => { const { faultOf } = await import('./page/cameras/shapes.js'); "
        faults = page.evaluate(check + "return zones.map((zone) => faultOf('zone', zone)); }", zones)
    assert [bool(fault) for fault in faults] == [bool(polygon_problem(zone)) for zone in zones]


def test_a_link_leads_through_the_form_and_signing_out_closes_every_tab(tmp_path, browser, expect):
    port, token = free_port(), "open-sesame"
    with site(tmp_path, port, {"door": {}}, token=token), visiting(browser) as context:
        page, other = context.new_page(), context.new_page()
        page.goto(before := f"http://127.0.0.1:{port}/page/icon.svg")
        page.goto(link := f"http://127.0.0.1:{port}/#event=abc-1")
        page.get_by_label("Token").fill("wrong")
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_have_text("That is not the token.")
        page.go_back()
        assert page.url == before
        page.go_forward()
        page.get_by_label("Token").fill(f" {token} ")
        press(page, "Sign in")
        expect(page.locator("#link")).to_have_text(re.compile("Connected|Overloaded"))
        assert page.url == link
        other.goto(f"http://127.0.0.1:{port}/")
        expect(other.locator(".state")).to_have_text("Live")
        press(page, "Sign out")
        for tab in (page, other):
            expect(tab.locator("form.sign-in")).to_be_visible()
