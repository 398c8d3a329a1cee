"""The real daemon's web output, with Chromium and promtool."""

import contextlib
import os
import re
import signal
import socket
import struct
import subprocess
import time
from pathlib import Path

import pytest

from tests.support.daemon import DEADLINE, wait_for, write_config
from tests.support.needs import program
from tests.support.outputs.browser import ODD, site, visiting
from tests.support.outputs.web import fetch
from tests.support.servers import free_port, http_server

pytestmark = pytest.mark.rig

TOKEN = "open-sesame"


@pytest.fixture(scope="module")
def house(tmp_path_factory):
    """Eight cameras. Yields the daemon and its port."""
    places = {"zones": {ODD: [[0, 0.5], [0.6, 0.5], [0.6, 1], [0, 1]]}, "lines": {"gate": [[0.8, 0], [0.8, 1]]}}
    cameras = {ODD: places} | {f"room{number}": {"fps": 2} for number in range(7)}
    with site(tmp_path_factory.mktemp("web"), port := free_port(), cameras) as daemon:
        yield daemon, port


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
    def wait_for_a_frame_of_each_camera():
        earlier = daemon.hello()["cameras"]
        for name, camera in earlier.items():
            wait_for(lambda name=name, camera=camera: daemon.hello()["cameras"][name]["analysed"] > camera["analysed"])

    daemon, port = house
    with visiting(browser) as context:
        tabs = [context.new_page(), context.new_page()]
        for tab in tabs:
            tab.goto(f"http://127.0.0.1:{port}/")
            expect(tab.locator(".state")).to_have_text(["Live"] * 8)
        card = tab.locator(".camera").first
        expect(tab.locator("#engine")).to_contain_text("toy")
        expect(card.locator("h2")).to_have_text(ODD)
        expect(card.locator(".tag")).to_have_text([ODD, "gate", "left 0", "right 0", re.compile(r"red #\d+ · \d+%")])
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
        expect(tab.locator(".visitor .chip").first).to_have_text(f"In {ODD}")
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
        # A picture that was already asked for comes before its camera's next result.
        wait_for_a_frame_of_each_camera()
        before = metric(port, "web_pictures_total")
        time.sleep(0.5)
        assert metric(port, "web_pictures_total") == before
        tab.evaluate(hide, False)
        expect(tab.locator(".state")).to_have_text(["Live"] * 8)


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
        page.get_by_role("button", name="Sign in").click()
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
        expect(page.locator(".visitor img").first).to_have_js_property("naturalWidth", 80)
    assert not strays
