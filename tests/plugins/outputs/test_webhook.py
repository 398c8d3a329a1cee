"""The webhook, against real servers on the loopback address."""

import asyncio
import base64
import email.utils
import itertools
import json
import ssl
import subprocess
import time
from importlib.metadata import EntryPoint

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.errors import ConfigError
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins.outputs.webhook import endpoint, sender
from sightd.plugins.outputs.webhook.address import Address
from sightd.plugins.outputs.webhook.options import WebhookOptions
from sightd.plugins.outputs.webhook.output import WebhookOutput
from sightd.plugins.outputs.webhook.selection import Selection
from sightd.plugins.registry import STAGES
from tests.support.daemon import wait_for
from tests.support.events import EventScript, publish, serving, start, track
from tests.support.needs import program
from tests.support.webhook_server import Receiver

HIDDEN = "hunter2"


@pytest.fixture(autouse=True)
def _brisk_and_discreet(monkeypatch, caplog):
    monkeypatch.setattr(sender, "FIRST_PAUSE_SECONDS", 0.002)
    monkeypatch.setattr(sender, "MAX_PAUSE_SECONDS", 0.02)
    caplog.set_level("INFO", "sightd")
    yield
    assert HIDDEN not in "".join(it.getMessage() for it in caplog.get_records("call"))


@pytest.fixture
def down():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def server(down):
    return down.come_up()


def hook(server, path=f"/{HIDDEN}", **options):
    return WebhookOutput(WebhookOptions(Secret(server.url + path), **options))


def crossings(count):
    story = EventScript()
    return [event for at in range(count) for event in story.cross(at)]


def relabel(story, at, label):
    story.live[1] = track(1, label, seen=at)
    return story.tell(at)


def test_events_arrive_whole_and_in_order_each_with_a_key_of_its_own(server):
    story = EventScript('d\u00f6r "\U0001f6aa"\r\nX: 1')
    told = [*story.arrive(0), *relabel(story, 1, "dog"), *relabel(story, 2, "cat"), *story.cross(3), *story.leave(4)]
    options = {"token": Secret(HIDDEN), "headers": {"X-Board": "shed", "user-agent": "mine"}}
    with serving(hook(server, f"/\u00e4%20b?key={HIDDEN}", **options)) as output:
        publish(output, [{"type": "camera", "camera": "door"}], told)
    assert (server.events(), output.lost, str(output)) == (told, 0, server.url)
    assert len({post.headers["Idempotency-Key"] for post in server.posts}) == len(told) == 5
    first = server.posts[0]
    assert first.path == f"/%C3%A4%20b?key={HIDDEN}"
    assert sorted(first.headers.items()) == [
        ("Accept-Encoding", "identity"),
        ("Authorization", f"Bearer {HIDDEN}"),
        ("Connection", "close"),
        ("Content-Length", first.headers["Content-Length"]),
        ("Content-Type", "application/json"),
        ("Host", server.url.removeprefix("http://")),
        ("Idempotency-Key", f"{told[0]['id']}-start"),
        ("X-Board", "shed"),
        ("user-agent", "mine"),
    ]


def test_a_login_in_the_url_is_sent_as_basic_and_shown_nowhere(server):
    options = WebhookOptions(Secret(server.url.replace("//", f"//me:{HIDDEN}%40@")), headers={"Key": HIDDEN})
    with serving(WebhookOutput(options)) as output:
        publish(output, crossings(1))
    assert server.posts[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2@").decode()
    assert HIDDEN not in f"{output} {options!r}"


@pytest.mark.parametrize(
    ("choice", "expected"),
    [
        ({"kinds": ("visit",), "labels": ("dog",)}, "visit start, visit update, visit end"),
        ({"labels": ("person",), "zones": ("porch",)}, "zone update, zone end"),
        ({"labels": ("person",), "zones": ("porch",), "phases": ("start",)}, "zone update"),
        ({"labels": ("dog",), "zones": ("porch",), "phases": ("start",)}, "zone start"),
        ({"zones": ("porch",), "lines": ("gate",), "phases": ("instant", "end")}, "line instant, zone end"),
        ({"phases": ("start",)}, "visit start, zone start"),
        ({"cameras": ("yard",)}, ""),
        ({"lines": ("porch",)}, ""),
    ],
)
def test_the_choice_of_events_when_a_dog_turns_out_to_be_a_person(choice, expected):
    story, selection = EventScript(), Selection(WebhookOptions(Secret("http://127.0.0.1:1"), **choice))
    told = [*story.arrive(0, label="dog"), *story.arrive(1, kind="zone", zone="porch", label="dog")]
    told += [*relabel(story, 2, "person"), *story.cross(3), *story.leave(4)]
    taken = [f"{it['kind']} {it['phase']}" for it in told if selection.takes(it, is_announced=False)]
    assert ", ".join(taken) == expected


def test_passing_faults_are_tried_again_and_nothing_overtakes(down, caplog):
    down.answers = [500, 408, 429, 503, b"", f"POST /{HIDDEN}\r\n\r\n".encode(), b"HTTP/1.1 100 Go\r\n\r\n" * 5000]
    first, second = crossings(2)
    with serving(hook(down)) as output:
        publish(output, [first, second])
        wait_for(lambda: "Connection refused" in caplog.text)
        assert down.come_up().events(9) == [first] * 8 + [second]
    assert len({post.headers["Idempotency-Key"] for post in down.posts[:8]}) == 1
    assert ([it.levelname for it in caplog.records], output.lost) == (["ERROR", "INFO"], 0)
    assert down.posts[7].at - down.posts[6].at >= 0.015


@pytest.mark.parametrize("when", ["9" * 400, email.utils.formatdate(4e9, usegmt=True)], ids=["seconds", "date"])
def test_retry_after_is_obeyed_up_to_a_limit(server, monkeypatch, when):
    monkeypatch.setattr(endpoint, "MAX_RETRY_AFTER_SECONDS", 0.08)
    server.answers = [(429, {"Retry-After": when}), (503, {"Retry-After": "\u00b2 soon"})]
    with serving(hook(server)) as output:
        publish(output, crossings(1))
        server.events(3)
    assert server.posts[1].at - server.posts[0].at >= 0.08


def test_refusals_and_redirects_are_counted_and_not_repeated(server, caplog):
    with Receiver() as other:
        elsewhere = other.come_up().url.replace("//", f"//me:{HIDDEN}@") + f"/{HIDDEN}"
        server.answers = [f"HTTP/1.1 404 {HIDDEN}\r\n\r\n".encode(), (307, {"Location": elsewhere})]
        server.answers += [(301, {"Location": f"/{HIDDEN}/"}), (302, {"Location": f"http://[{HIDDEN}"})]
        server.answers += [b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 401 No\r\n\r\n"]
        with serving(hook(server)) as output:
            publish(output, told := crossings(6))
        assert (server.events(), other.posts, output.lost) == (told, [], 5)
    for words in ("404 Not Found", f"pointing to {other.url};", "on the same server", "not understood", "401 Una"):
        assert words in caplog.text


def trickling(opening, piece, pause):
    def answer(handler):
        handler.wfile.write(opening)
        while not handler.server.release.wait(pause):
            handler.wfile.write(piece)

    return answer


def test_trickling_headers_meet_the_deadline(server, caplog):
    server.answers = [trickling(b"HTTP/1.1 200 OK\r\nX: ", b"x", 0.01)]
    with serving(hook(server, timeout=0.1)) as output:
        publish(output, crossings(1))
        server.events(2)
    assert "no answer in 0.1 s" in caplog.text


@pytest.mark.parametrize(("piece", "pause"), [(b"x", 0.01), (bytes(1 << 16), 0)], ids=["slow", "vast"])
def test_an_endless_body_does_not_undo_a_success(server, piece, pause):
    server.answers = [trickling(b"HTTP/1.1 200 OK\r\n\r\n", piece, pause)]
    with serving(hook(server, timeout=120)) as output:
        publish(output, told := crossings(2))
        assert server.events(2) == told
    assert output.lost == 0


def test_what_grows_too_old_is_dropped_and_the_next_goes_out(server):
    server.usual, told = 500, crossings(4)
    with serving(hook(server, max_age=0.15)) as output:
        publish(output, told[:3])
        wait_for(lambda: output.lost == 3)
        server.usual = 200
        # It takes over the same queue, with time to spare on a busy machine.
        with serving(hook(server)) as patient:
            publish(patient, told[3:])
            wait_for(lambda: told[3] in server.events())
    assert output.lost == 3


def test_a_full_queue_loses_the_newest_but_not_the_end_of_what_has_started(server, monkeypatch):
    monkeypatch.setattr(sender, "MAX_QUEUED", 3)
    server.answers, story = [server.stall], EventScript()
    told = [*story.arrive(0), *(it for at in range(10) for it in story.cross(at)), *story.leave(11)]
    with serving(hook(server)) as output:
        publish(output, told)
        server.release.set()
    assert (server.events(), output.lost) == ([*told[:3], told[-1]], 8)


def test_closing_cuts_a_pause_short_and_gives_up_after_one_more_failure(server, caplog):
    server.answers = [(503, {"Retry-After": "60"}), 200, 503]
    with serving(hook(server)) as output:
        publish(output, told := crossings(3))
        wait_for(lambda: "will try" in caplog.text)
    assert (server.events(), output.lost) == ([told[0], told[0], told[1]], 2)


def test_a_close_that_is_cut_off_counts_what_waits(server):
    server.usual, output = server.stall, start(hook(server))
    publish(output, crossings(3))
    with pytest.raises(TimeoutError):
        asyncio.run(asyncio.wait_for(output.close(), 0.02))
    assert output.lost == 3


@pytest.mark.parametrize("is_undone", [False, True])
def test_a_reload_hands_over_what_waits_and_sends_nothing_twice(down, is_undone):
    story, old = EventScript(), start(hook(down, "/old"))
    publish(old, told := story.arrive(0))
    new = start(hook(down, "/new", kinds=("line",)))
    told += story.cross(1)
    for output in (old, new):
        output.publish(told[-1])
    asyncio.run((new if is_undone else old).close())
    staying = old if is_undone else new
    told += story.leave(2)
    staying.publish(told[-1])
    # An attempt by the settings that have gone may still be on its way.
    time.sleep(0.03)
    down.come_up().events(3)
    asyncio.run(staying.close())
    assert (down.events(), down.posts[-1].path, staying.lost) == (told, "/old" if is_undone else "/new", 0)


def test_https_needs_a_certificate_that_is_trusted_and_names_the_host(down, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=hook"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    port = down.come_up(tls).server_port

    def send(host, ca_file=None):
        return endpoint.Endpoint(WebhookOptions(Secret(f"https://{host}:{port}"), ca_file=ca_file)).send("a", b"7")

    assert "not trusted (self" in send("127.0.0.1").reason
    assert "mismatch" in send("localhost", tmp_path / "cert").reason
    assert send("127.0.0.1", tmp_path / "cert") is None
    assert down.events() == [7]


@pytest.mark.parametrize(
    ("choice", "advice"),
    [
        ({"kinds": ("zones",)}, 'kinds: .*did you mean "zone"'),
        ({"kinds": ("visit",), "zones": ("porch",)}, 'zones: "kinds" .* add "zone"'),
        ({"phases": ("start",), "zones": ("porch",), "lines": ("gate",)}, 'lines: "phases" .* add "instant"'),
        ({"kinds": ("loiter",), "phases": ("instant",)}, 'kinds: "phases" .* add "start"'),
        ({"kinds": ("visit", "line"), "phases": ("start",)}, 'kinds: "phases" .* "line" event; add "instant"'),
        ({"kinds": ("visit", "zone"), "zones": ("porch",)}, 'kinds: "zones" leaves out every "visit"'),
        ({"kinds": ("arrival",)}, "kinds: unknown .*choose from"),
    ],
)
def test_a_choice_that_nothing_can_match_is_refused_unless_a_plugins_kind_may(choice, advice, monkeypatch):
    with pytest.raises(ValueError, match=advice):
        WebhookOptions(Secret("http://127.0.0.1:9/"), **choice)
    monkeypatch.setitem(STAGES._entries, "litter", [EntryPoint("litter", "tidy:Litter", "sightd.stages")])
    assert WebhookOptions(Secret("http://127.0.0.1:9/"), **choice | {"kinds": ("litter",)}).kinds == ("litter",)


def test_a_misspelt_name_is_refused_at_its_line(tmp_path):
    (tmp_path / "c.yaml").write_text(
        "cameras: {door: {source: 'demo:photos', labels: [person], zones: {porch: [[0, 0], [1, 0], [1, 1]]}}}\n"
        "outputs:\n  webhook:\n    url: http://127.0.0.1:9/\n    cameras: [door]\n    zones: [porh, porch]\n"
        "    lines: gate\n  jsonl: {labels: [car]}\n"
    )
    with pytest.raises(ConfigError) as caught:
        resolve_config(tmp_path / "c.yaml")
    assert [line.partition("c.yaml:")[2] for line in str(caught.value).splitlines()] == [
        '6: outputs.webhook.zones: "porh" is not among the zones in use; did you mean "porch"?',
        '7: outputs.webhook.lines: "gate" is not among the lines in use; none is accepted here',
        '8: outputs.jsonl.labels: "car" is not among the labels in use; choose from person',
    ]


BAD_URLS = ("ftp://127.0.0.1/", "127.0.0.1/", "http:///", "http://127.0.0.1:", "http://127.0.0.1/a ", "http://[::1/")


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        *(({"url": url + HIDDEN}, "url: expected http://") for url in BAD_URLS),
        ({"url": f"http://me:12/{HIDDEN}@127.0.0.1/"}, "url: expected http://"),
        ({"headers": {"A": f"{HIDDEN}\r\nB: c"}}, 'headers: "A" must be one line'),
        ({"headers": {f"A: {HIDDEN}": "b"}}, "headers: a name may hold"),
        ({"headers": {"content-Length": "0"}}, "not for a configuration"),
        ({"headers": {"a": "1", "A": "2"}}, "differ only in case"),
        ({"token": f"Bearer {HIDDEN}"}, "token: expected the token alone"),
        ({"token": HIDDEN, "headers": {"AUTHORIZATION": "b"}}, "only one of"),
        ({"ca_file": "s.yaml"}, "ca_file: .* holds no certificate"),
        ({"ca_file": "none"}, "ca_file: cannot read"),
        ({"phases": ["begin"]}, "phases.*expected 'start'"),
        ({"labels": []}, "labels: expected from 1"),
    ],
)
def test_bad_options_are_named_and_no_secret_is(tmp_path, options, reason):
    outputs = {"webhook": {"url": f"https://127.0.0.1:1/{HIDDEN}", **options}}
    (tmp_path / "s.yaml").write_text(json.dumps({"cameras": {"a": {"source": "demo:photos"}}, "outputs": outputs}))
    with pytest.raises(ConfigError, match=reason) as caught:
        resolve_config(tmp_path / "s.yaml")
    assert HIDDEN not in str(caught.value)


@settings(derandomize=True, deadline=None, max_examples=100)
@given(st.lists(st.text(":/@?#[]% \r\n\u00e4\u2100.1", max_size=2), min_size=3, max_size=3))
def test_whatever_url_is_accepted_makes_a_clean_request_line(pieces):
    url = "".join(itertools.chain(*zip(("http://", "127.0.0.1", f"/{HIDDEN}"), pieces, strict=True)))
    try:
        address = Address(url)
    except ValueError as error:
        shown = str(error)
    else:
        shown = str(address)
        assert all(" " < char <= "~" for char in address.target.reveal() + address.authority)
        assert address.target.reveal().startswith("/")
    assert HIDDEN not in shown
