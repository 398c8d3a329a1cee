"""The real daemon's web output, with Chromium and promtool."""

import contextlib
import os
import random
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from sightd.core.geometry import polygon_problem
from sightd.daemon.configuration import resolve_config
from tests.support.daemon import DEADLINE, running_daemon, wait_for, write_config
from tests.support.needs import program
from tests.support.outputs.web import fetch
from tests.support.servers import free_port, http_server
from tests.support.toy import scene, write_toy_model, write_video

pytestmark = pytest.mark.rig

FLAGS = "--disable-gpu --disable-quic --no-first-run --disable-background-networking --disable-component-update"
ODD = '<img src=x>/"é" #1'
TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=[*FLAGS.split(), "--disable-sync"])


@pytest.fixture
def expect():
    expect = pytest.importorskip("playwright.sync_api").expect
    expect.set_options(timeout=1000 * DEADLINE)
    return expect


@contextlib.contextmanager
def site(folder, port, cameras, **web):
    """Each camera sees a red square that stands still."""
    model = write_toy_model(folder / "toy")
    video = write_video(folder / "red.mp4", [scene()] * 20, rate=10)
    cameras = {name: {"source": video, "loop": True, "fps": 5, **more} for name, more in cameras.items()}
    outputs = {"socket": {"path": "s.sock"}, "web": {"port": port, **web}, "history": {"path": "history.db"}}
    outputs["snapshots"] = {"path": "pictures"}
    with running_daemon(folder, model, cameras, backend="numpy", outputs=outputs) as daemon:
        daemon.expect("detections")
        yield daemon


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """Eight cameras. Yields the daemon and its port."""
    places = {"zones": {ODD: [[0, 0.5], [0.6, 0.5], [0.6, 1], [0, 1]]}, "lines": {"gate": [[0.8, 0], [0.8, 1]]}}
    cameras = {ODD: places} | {f"room{number}": {"fps": 2} for number in range(7)}
    with site(tmp_path_factory.mktemp("web"), port := free_port(), cameras) as daemon:
        yield daemon, port


@contextlib.contextmanager
def visiting(browser, **settings):
    """Fails if a script does, or if the page asks for what its policy forbids."""
    faults = []
    with browser.new_context(**settings) as context:
        context.on("weberror", lambda event: faults.append(event.error))
        context.on("console", lambda entry: "Content Security Policy" in entry.text and faults.append(entry.text))
        yield context
    assert not faults


@contextlib.contextmanager
def frozen(pid):
    os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGCONT)


def metric(port, name):
    return float(re.search(rf"^sightd_{name} (.*)", fetch(port, "/metrics").body.decode(), re.M)[1])


def test_eight_cameras_show_in_two_tabs_and_hidden_tabs_cost_nothing(house, browser, expect):
    _, port = house
    with visiting(browser) as context:
        tabs = [context.new_page(), context.new_page()]
        for tab in tabs:
            tab.goto(f"http://127.0.0.1:{port}/")
            expect(tab.locator(".state")).to_have_text(["Live"] * 8)
        card = tab.locator(".camera").first
        expect(tab.locator("#engine")).to_contain_text("toy")
        expect(card.locator("h2")).to_have_text(ODD)
        expect(card.locator(".tag")).to_have_text([ODD, "gate", re.compile(r"red #\d+ · \d+%")])
        expect(card.locator(".rates")).to_have_text(re.compile(r"[\d.]+ of 5 fps · \d+ ms latency"))
        expect(card.locator(".trail")).to_have_count(1)
        under_box = card.evaluate("""(card) => {
            const canvas = card.querySelector("canvas");
            const [box, view] = [card.querySelector(".box"), canvas].map((it) => it.getBoundingClientRect());
            const x = (box.x + box.width / 2 - view.x) / view.width * canvas.width;
            const y = (box.y + box.height / 2 - view.y) / view.height * canvas.height;
            return [x, y, canvas.getContext("2d").getImageData(x, y, 1, 1).data[0]];
        }""")
        assert under_box == pytest.approx([96, 80, 255], abs=5)
        tab.get_by_role("link", name="Events").click()
        row = tab.locator("#events li").filter(has_text=re.compile(r"red #\d+ in ")).filter(has_text=f"in {ODD}").first
        row.scroll_into_view_if_needed()
        expect(row.locator("img")).to_have_js_property("naturalWidth", 256)
        wait_for(lambda: b"JFIF" in fetch(port, "/" + row.locator("a").get_attribute("href")).body)
        assert tab.locator("img[src=x]").count() == 0
        tab.go_back()

        # A headless browser calls every tab visible.
        hide = """(value) => {
            Object.defineProperty(document, "hidden", { value, configurable: true });
            document.dispatchEvent(new Event("visibilitychange"));
        }"""
        for tab in tabs:
            tab.evaluate(hide, True)
        wait_for(lambda: metric(port, "web_viewers") == 0)
        before = metric(port, "web_pictures_total")
        time.sleep(0.5)
        assert metric(port, "web_pictures_total") == before
        tab.evaluate(hide, False)
        expect(tab.locator(".state")).to_have_text(["Live"] * 8)


@pytest.mark.parametrize("on_phone", [False, True])
def test_what_is_drawn_and_copied_is_read_as_configuration(on_phone, house, browser, expect, tmp_path, toy_model):
    def place(x, y):
        page.locator(".sketch").scroll_into_view_if_needed()
        box = page.locator(".sketch").bounding_box()
        return box["x"] + x * box["width"], box["y"] + y * box["height"]

    def draw(kind, name, points):
        page.locator(f"[data-draw={kind}]").nth(1).click()
        page.get_by_label("Name").fill(name)
        for point in points:
            (page.touchscreen.tap if on_phone else page.mouse.click)(*place(*point))

    def drag(start, end):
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

    def copy():
        page.get_by_text("Copy YAML").click()
        expect(page.locator(".copy")).to_have_text("Copied")
        return page.evaluate("realClipboard.readText()")

    phone = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True} if on_phone else {}
    name = 'no: "a" \\ #é🚪' if on_phone else "null"
    with visiting(browser, permissions=["clipboard-read", "clipboard-write"], **phone) as context:
        page = context.new_page()
        devtools = context.new_cdp_session(page)
        # A phone reaches the daemon over plain http, where this is missing.
        without = "delete Navigator.prototype.clipboard" if on_phone else ""
        page.add_init_script(f"window.realClipboard = navigator.clipboard; {without}")
        page.goto(f"http://127.0.0.1:{house[1]}/")
        expect(page.locator(".state")).to_have_text(["Live"] * 8)
        draw("zone", name, [(0.2, 0.2), (0.8, 0.2), (0.3, 0.7), (0.9, 0.99)])
        expect(page.locator(".editor .warning")).to_contain_text("crosses itself")
        expect(page.get_by_text("Copy YAML")).to_be_disabled()
        drag((0.3, 0.7), (0.9, 0.6))
        page.get_by_label("Name").fill("a\u2028b")
        expect(page.locator(".editor .warning")).to_contain_text("invisible")
        page.get_by_label("Name").fill(name)
        copied = copy()
        draw("line", "gate", [(0.5, 0.01), (0.5, 0.8), (0.1, 0.5)])
        copied += copy()
        assert page.evaluate("document.documentElement.scrollWidth") == page.viewport_size["width"]
    (tmp_path / "sightd.yaml").write_text(f"model: {toy_model}\ncameras:\n  a:\n    source: demo:photos\n{copied}")
    rules = resolve_config(tmp_path / "sightd.yaml").config.cameras[0].rules
    assert sum(rules.zones[name].points, ()) == pytest.approx((0.2, 0.2, 0.8, 0.2, 0.9, 0.6, 0.9, 1), abs=0.01)
    assert sum(rules.lines["gate"].points, ()) == pytest.approx((0.5, 0, 0.5, 0.8), abs=0.01)


def test_the_page_refuses_the_same_zones_as_the_configuration(house, browser):
    chance = random.Random(0)
    grid = [(x / 10, y / 10) for x in range(4) for y in range(4)]
    zones = [chance.sample(grid, chance.randint(3, 6)) for _ in range(500)]
    with visiting(browser) as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{house[1]}/")
        check = "async (zones) => { const { faultOf } = await import('./page/cameras/shapes.js'); "
        faults = page.evaluate(check + "return zones.map((it) => faultOf('zone', 'a', it)); }", zones)
    assert [bool(fault) for fault in faults] == [bool(polygon_problem(zone)) for zone in zones]


def test_promtool_accepts_the_metrics(house):
    _, port = house
    text = wait_for(lambda: b'kind="zone"' in (body := fetch(port, "/metrics").body) and body)
    checked = subprocess.run([program("promtool"), "check", "metrics"], input=text, capture_output=True)
    assert (checked.returncode, checked.stdout + checked.stderr) == (0, b"")
    assert re.search(rb'latency_seconds_count\{camera="<img[^}]*\} [1-9]', text)


def test_two_hundred_viewers_that_vanish_leave_nothing_behind(house):
    daemon, port = house

    def held():
        links = []
        for path in Path(f"/proc/{daemon.process.pid}/fd").iterdir():
            with contextlib.suppress(FileNotFoundError):
                links.append(os.readlink(path))
        return sum(link.startswith("socket:") for link in links), len(os.listdir(f"/proc/{daemon.process.pid}/task"))

    wait_for(lambda: all(camera["state"] == "online" for camera in daemon.hello()["cameras"].values()))
    before, log = held(), daemon.log
    for _ in range(200):
        with socket.create_connection(("127.0.0.1", port)) as client:
            client.sendall(b"GET /page/live HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert client.recv(12) == b"HTTP/1.1 200"
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_for(lambda: metric(port, "web_viewers") == 0)
    wait_for(lambda: all(now <= then for now, then in zip(held(), before, strict=True)))
    assert not re.search("error|Traceback|socket", daemon.log[len(log) :])


def test_health_and_the_page_follow_what_is_frozen(tmp_path, browser, expect):
    def health():
        return fetch(port, "/healthz", Authorization=f"Bearer {TOKEN}")

    def expect_live():
        wait_for(lambda: health().status == 200)
        expect(page.locator(".state")).to_have_text("Live")

    port = free_port()
    with site(tmp_path, port, {"door": {"timeout": 1}}, token=TOKEN) as daemon, visiting(browser) as context:
        page = context.new_page()
        page.goto(f"http://127.0.0.1:{port}/")
        page.get_by_label("Token").fill(TOKEN)
        page.get_by_text("Sign in").click()
        expect_live()
        # The daemon soon replaces a frozen capture worker, so the page notes what it showed meanwhile.
        page.evaluate("""() => new MutationObserver(() => window.wasStill ||= !!document.querySelector(".still"))
            .observe(document.body, { subtree: true, attributeFilter: ["class"] })""")
        for worker, is_blamed in (
            ("camera", lambda reasons: reasons["cameras"]["door"]),
            ("inference", lambda reasons: reasons["engine"]),
        ):
            page.evaluate("window.wasStill = false")
            with frozen(daemon.workers(worker)[0]):
                wait_for(lambda blamed=is_blamed: (answer := health()).status == 503 and blamed(answer.json()))
                wait_for(lambda: page.evaluate("window.wasStill"))
            expect_live()
        with frozen(daemon.process.pid):
            expect(page.locator("#link")).to_have_text("Not connected")
            expect(page.locator(".camera.still .state")).to_have_text("Unknown")
        expect_live()

        # The new output takes the port of the old, whose viewer finds it by itself.
        outputs = {"socket": {"path": "s.sock"}, "web": {"port": port, "token": TOKEN, "fps": 3}}
        write_config(tmp_path, "toy/toy.yaml", {"yard": {"source": "red.mp4", "loop": True}}, outputs=outputs)
        assert "reloaded: " in daemon.reload()
        expect(page.locator(".camera h2")).to_have_text("yard")
        expect_live()
        daemon.process.terminate()
        assert daemon.process.wait(DEADLINE) == 0
        assert not re.search(f"Traceback|did not close|had not finished|{TOKEN}", daemon.log)


def test_the_page_works_under_a_proxys_prefix(house, browser, expect):
    def forward(handler):
        if not handler.path.startswith("/cams/"):
            strays.append(handler.path)
            return
        with socket.create_connection(("127.0.0.1", house[1])) as upstream, contextlib.suppress(OSError):
            upstream.sendall(f"GET {handler.path.removeprefix('/cams')} HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
            while data := upstream.recv(1 << 16):
                handler.wfile.write(data)

    strays = []
    with http_server(forward) as url, visiting(browser) as context:
        page = context.new_page()
        page.goto(f"{url}/cams/")
        expect(page.locator(".state")).to_have_text(["Live"] * 8)
        page.get_by_role("link", name="Events").click()
        expect(page.locator("#events img").first).to_have_js_property("naturalWidth", 256)
    assert not strays
