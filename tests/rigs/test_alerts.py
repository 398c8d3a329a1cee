"""The notify output with the real Apprise, and servers on the loopback address: ntfy, SMTP and JSON."""

import asyncio
import base64
import contextlib
import email
import email.policy
import io
import json
import os
import re
import signal
import socket
import subprocess
from pathlib import Path
from types import SimpleNamespace

import httpx
import numpy as np
import pytest
from PIL import Image

from sightd.cli.main import main
from sightd.core.errors import SightdError
from sightd.core.messages import message
from sightd.core.secret import Secret
from sightd.imaging.frames import frame_from_rgb
from sightd.plugins import delivery
from sightd.plugins.outputs.notify import groups, recipient, sender
from tests.support.daemon import SIGHTD, children, running_daemon, wait_for, write_config
from tests.support.events import EventScript
from tests.support.needs import program
from tests.support.outputs.runtime import plugin, publish_frame, running_outputs
from tests.support.outputs.web import in_loop, until
from tests.support.outputs.webhook_server import Receiver
from tests.support.servers import free_port
from tests.support.toy import scene, write_toy_model

pytestmark = pytest.mark.rig


@contextlib.contextmanager
def ntfy_server(folder, *, attachments=True):
    address = f"127.0.0.1:{free_port()}"
    settings = {"listen-http": address, "base-url": f"http://{address}"}
    settings |= {"attachment-cache-dir": str(folder / "attachments")} if attachments else {}
    (folder / "ntfy.yml").write_text(json.dumps(settings))

    def messages():
        with contextlib.suppress(httpx.TransportError):
            return [json.loads(line) for line in httpx.get(f"http://{address}/hunter2/json?poll=1").text.splitlines()]

    with subprocess.Popen([program("ntfy"), "serve", "-c", folder / "ntfy.yml"], stderr=subprocess.DEVNULL) as process:
        try:
            wait_for(lambda: messages() == [])
            yield SimpleNamespace(url=f"ntfy://{address}/hunter2?mode=private", messages=messages)
        finally:
            process.kill()


@contextlib.contextmanager
def mail_server():
    from aiosmtpd.controller import Controller

    class Handler:
        async def handle_DATA(self, _server, _session, envelope):  # noqa: N802
            mails.append(email.message_from_bytes(envelope.content, policy=email.policy.default))
            return "250 OK"

    mails, server = [], Controller(Handler(), "127.0.0.1", free_port(), server_hostname="localhost", ready_timeout=60)
    server.start()
    try:
        query = "smtp=127.0.0.1&mode=insecure&format=html&from=sightd@example.org&to=me@example.org"
        yield SimpleNamespace(url=f"mailto://127.0.0.1:{server.port}?{query}", mails=mails)
    finally:
        server.stop()


def url_of(receiver):
    return receiver.url.replace("http", "json")


def notify(*receivers, **options):
    return plugin("notify", urls=tuple(Secret(url_of(receiver)) for receiver in receivers), **options)


def texts(receiver):
    return [re.sub(r", \d\d:\d\d", "", post.event["message"]) for post in receiver.posts]


def colour_of(jpeg):
    return np.asarray(Image.open(io.BytesIO(jpeg))).mean(axis=(0, 1)).argmax()


def attached(post):
    return [colour_of(base64.b64decode(file["base64"])) for file in post.event["attachments"]]


def show(outputs, events, colour=0):
    rgb = np.zeros((360, 640, 3), np.uint8)
    rgb[..., colour] = 255
    fields = {"camera": events[0]["camera"], "frame": events[0]["frame"], "width": 640, "height": 360}
    publish_frame(outputs, frame_from_rgb(rgb), message("detections", detections=[], **fields), events)


def senders(parent):
    return children(parent, "sightd.plugins.outputs.notify.worker")


@pytest.fixture
def daemon(monkeypatch):
    monkeypatch.setattr(groups, "GATHER_SECONDS", 0.2)
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.05)
    return SimpleNamespace(armed=True, options_of=lambda _: None)


def test_the_real_daemon_alerts_by_ntfy_and_mail_unless_it_is_disarmed(tmp_path, monkeypatch):
    Image.fromarray(scene("red")).save(tmp_path / "red.png")
    model, port, config = write_toy_model(tmp_path), free_port(), ["--config", str(tmp_path / "sightd.yaml")]
    camera = {"source": "red.png", "loop": True, "fps": 10, "zones": {"<b>porch": [[0, 0], [1, 0], [1, 1], [0, 1]]}}
    with ntfy_server(tmp_path) as ntfy, mail_server() as mail:
        monkeypatch.setenv("ALERT_URL", ntfy.url)
        (tmp_path / "mail.txt").write_text(mail.url)
        outputs = {
            "socket": {"path": "s.sock"},
            "web": {"port": port, "token": "0123456789abcdef", "public_url": f"http://127.0.0.1:{port}"},
            "notify": {
                "urls": [{"env": "ALERT_URL"}, {"file": "mail.txt"}],
                "zones": ["<b>porch"],
                "problems_after": 1,
            },
        }
        with running_daemon(tmp_path, model, {"door": camera}, outputs=outputs) as running:
            event = running.expect("event", kind="zone")
            (alert,), (letter,) = wait_for(ntfy.messages), wait_for(lambda: mail.mails)
            assert re.fullmatch(rf"Red at the door \(<b>porch\), \d\d:\d\d\n{event['page_url']}", alert["message"])
            assert colour_of(httpx.get(alert["attachment"]["url"]).content) == 0
            assert colour_of(httpx.get(event["picture_url"]).content) == 0
            assert letter["subject"] == alert["message"].partition("\n")[0]
            assert [colour_of(part.get_content()) for part in letter.iter_attachments()] == [0]
            assert "&lt;b&gt;porch" in letter.get_body(("html",)).get_content()

            main(["disarm", *config])
            write_config(tmp_path, model, {"yard": camera, "shed": {"source": "/dev/video99"}}, outputs=outputs)
            assert "reloaded" in running.reload()
            assert running.expect("event", camera="yard", kind="zone")["disarmed"]
            main(["arm", *config])
            (later,) = wait_for(lambda: ntfy.messages()[1:])
            assert later["message"].startswith("The camera shed is offline: ")
            assert "hunter2" not in running.log
            (worker,) = senders(running.process.pid)
            assert "hunter2" not in Path(f"/proc/{worker}/cmdline").read_text()


@in_loop
async def test_an_outage_ends_in_one_summary_with_the_last_picture_and_delays_no_other_url(
    daemon, tmp_path, monkeypatch
):
    state = tmp_path / "daemons/id/state.log"
    with Receiver() as away, Receiver().come_up() as there:
        async with asyncio.timeout(60):
            async with running_outputs(notify(there, away), daemon=daemon, state=state, close_seconds=60) as outputs:
                for number in range(12):
                    show(outputs, EventScript(f"camera{number}").arrive(0), colour=int(number == 11))
                    if number < 2:
                        await until(lambda number=number: len(there.posts) > number)
                await until(lambda: "camera11" in texts(there)[-1] and outputs.stats()["notify"].queued == 12)
                assert re.match(r"URL 2 \(json\): .*Connection refused", outputs.stats()["notify"].problem)
                # They are saved while it runs, so that a kill does not lose them.
                outputs.publish(message("status", time=0, cameras={}, outputs={}, state_problem=None))
                await until(lambda: len(list(state.parent.glob("*/*.jpg"))) == 8)
            assert texts(there)[:2] == ["Person at the camera0", "Person at the camera1"]
            assert len(list(state.parent.glob("*/*.jpg"))) == 8
            assert state.stat().st_size < 20_000

            monkeypatch.setattr(recipient, "LATE_SECONDS", 0)
            away.come_up()
            there.posts.clear()
            async with running_outputs(notify(there, away), daemon=daemon, state=state, close_seconds=60) as outputs:
                await until(lambda: not outputs.stats()["notify"].queued)
    assert (there.posts, len(away.posts), attached(away.posts[0])) == ([], 1, [1])
    assert re.match(r"(?s)12 alerts since .*Person at the camera11$", texts(away)[0])
    assert not list(state.parent.glob("*/*.jpg"))


@in_loop
async def test_filters_a_hang_a_crash_and_a_reload(daemon, monkeypatch):
    script = EventScript()
    with Receiver().come_up() as server:
        chosen = {"cameras": ("door",), "labels": ("person", "vehicle")}
        async with asyncio.timeout(60), running_outputs(notify(server, **chosen), daemon=daemon) as outputs:
            server.usual = server.stall
            monkeypatch.setattr(sender, "SEND_SECONDS", 0.5)
            show(outputs, EventScript("yard").arrive(0))
            show(outputs, script.arrive(0, 1, label="dog"), colour=2)
            outputs.publish(*script.relabel(1, "person"))
            await until(lambda: outputs.stats()["notify"].problem)
            assert outputs.stats()["notify"].problem == "URL 1 (json): the send did not end in 0.5 s"
            monkeypatch.setattr(sender, "SEND_SECONDS", 60)
            server.usual = 200
            await until(lambda: not outputs.stats()["notify"].queued)
            assert (set(texts(server)), attached(server.posts[-1])) == ({"Person at the door"}, [2])

            os.kill(*senders(os.getpid()), signal.SIGKILL)
            show(outputs, script.arrive(2, 2, label="truck"))
            await until(lambda: texts(server)[-1] == "Truck at the door" and not outputs.stats()["notify"].queued)

            with pytest.raises(SightdError, match=r"Apprise refuses URL 1 \(nosuch\)"):
                await outputs.change_to([plugin("notify", urls=(Secret("nosuch://127.0.0.1/"),))])
            server.posts.clear()
            outputs.publish(*script.arrive(3, 1, "zone", "porch"), *script.arrive(3, 3, label="dog"))
            assert not outputs.stats()["notify"].queued
        assert not senders(os.getpid())


@in_loop
async def test_a_server_that_refuses_pictures_gets_the_text_and_the_test_says_so(daemon, tmp_path, capfd, caplog):
    with ntfy_server(tmp_path, attachments=False) as ntfy, Receiver().come_up() as good, socket.socket() as closed:
        output = plugin("notify", urls=(Secret(ntfy.url),))
        async with asyncio.timeout(60), running_outputs(output, daemon=daemon) as outputs:
            show(outputs, EventScript().arrive(0))
            await until(lambda: not outputs.stats()["notify"].queued)
        assert [alert["message"][:18] for alert in ntfy.messages()] == ["Person at the door"]
        assert "attachments not allowed" in caplog.text

        closed.bind(("127.0.0.1", 0))
        urls = [url_of(good), ntfy.url, f"ntfy://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/hunter2?mode=private"]
        write_config(tmp_path, None, {"door": {"source": "demo:photos"}}, outputs={"notify": {"urls": urls}})
        command = [*SIGHTD, "notify", "--test", tmp_path / "sightd.yaml"]
        assert subprocess.run(command, timeout=60).returncode == 1
    output, errors = capfd.readouterr()
    sent, text_only, refused = output.splitlines()
    assert (sent, len(attached(good.posts[0]))) == ("notify, URL 1 (json): sent", 1)
    assert re.match(r"notify, URL 2 \(ntfy\): sent; it takes the text but not .*attachments not allowed", text_only)
    assert re.match(r"notify, URL 3 \(ntfy\): NOT SENT; .*Connection refused", refused)
    assert "hunter2" not in output + errors + caplog.text


@pytest.mark.parametrize(
    ("url", "problem"),
    [
        ("nosuch://127.0.0.1/hunter2", "Apprise refuses URL 1 (nosuch)"),
        ("ntfy://127.0.0.1/hunter2/other?mode=private", "URL 1 (ntfy) has 2 recipients; give each a URL of its own"),
    ],
)
def test_check_names_a_url_that_cannot_be_used(tmp_path, capfd, url, problem):
    write_config(tmp_path, None, {"door": {"source": "demo:photos"}}, outputs={"notify": {"urls": url}})
    assert main(["check", str(tmp_path / "sightd.yaml")]) == os.EX_CONFIG
    errors = capfd.readouterr().err
    assert problem in errors
    assert "hunter2" not in errors
