"""The webhook, against real servers on the loopback address."""

import base64
import email.utils
import gc
import itertools
import json
import socket
import ssl
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sightd.core.errors import ConfigError
from sightd.core.registry import PluginEntry
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins import delivery
from sightd.plugins.outputs.webhook import client
from sightd.plugins.outputs.webhook import output as webhook
from sightd.plugins.outputs.webhook.options import WebhookOptions, origin_of, parse_url
from sightd.plugins.registry import STAGES
from tests.support.daemon import DEADLINE, wait_for
from tests.support.events import EventScript
from tests.support.needs import program
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin
from tests.support.outputs.webhook_server import Receiver

HIDDEN = "hunter2"


@pytest.fixture(autouse=True)
def _short_pauses_and_no_secret_in_any_log(monkeypatch, caplog):
    monkeypatch.setattr(delivery, "FIRST_PAUSE_SECONDS", 0.002)
    caplog.set_level("INFO")
    yield
    assert HIDDEN not in "".join(record.getMessage() for record in caplog.get_records("call"))


@pytest.fixture
def down():
    with Receiver() as receiver:
        yield receiver


@pytest.fixture
def server(down):
    return down.come_up()


def hook(server, path=f"/{HIDDEN}", **options):
    return plugin("webhook", url=Secret(server.url + path), **options)


def crossings(count):
    script = EventScript()
    return [event for at in range(count) for event in script.cross(at)]


def test_events_arrive_whole_and_in_order_each_with_a_key_of_its_own(server):
    script = EventScript('d\u00f6r "\U0001f6aa"\r\nX: 1')
    events = [
        *script.arrive(0),
        *script.relabel(1, "dog"),
        *script.relabel(2, "cat"),
        *script.cross(3),
        *script.leave(4),
    ]
    options = {"token": Secret(HIDDEN), "headers": {"X-Board": " shed", "user-agent": "mine"}}
    with serving(hook(server, f"/\u00e4%20b?key={HIDDEN}", **options)) as output:
        output.publish([{"type": "camera", "camera": "door"}], events)
        assert str(output) == server.url
    assert (server.events(), output.lost) == (events, 0)
    assert len({post.headers["Idempotency-Key"] for post in server.posts}) == len(events) == 5
    first = server.posts[0]
    assert first.path == f"/%C3%A4%20b?key={HIDDEN}"
    assert sorted(first.headers.items()) == [
        ("Accept", "*/*"),
        ("Accept-Encoding", first.headers["Accept-Encoding"]),
        ("Authorization", f"Bearer {HIDDEN}"),
        ("Connection", "close"),
        ("Content-Length", first.headers["Content-Length"]),
        ("Content-Type", "application/json"),
        ("Host", server.url.removeprefix("http://")),
        ("Idempotency-Key", f"{events[0]['id']}-start"),
        ("X-Board", "shed"),
        ("user-agent", "mine"),
    ]


def test_a_login_in_the_url_is_sent_as_basic_and_shown_nowhere(server):
    config = plugin("webhook", url=Secret(server.url.replace("//", f"//me:{HIDDEN}%40@")), headers={"Key": HIDDEN})
    with serving(config) as output:
        output.publish(crossings(1))
        assert HIDDEN not in f"{output} {config!r}"
    assert server.posts[0].headers["Authorization"] == "Basic " + base64.b64encode(b"me:hunter2@").decode()


def test_proxy_variables_and_cookies_are_ignored(server, monkeypatch):
    server.usual = (200, {"Set-Cookie": "a=b"})
    with Receiver() as proxy:
        monkeypatch.delenv("no_proxy")
        monkeypatch.delenv("NO_PROXY", raising=False)
        monkeypatch.setenv("http_proxy", proxy.come_up().url)
        with serving(hook(server)) as output:
            output.publish(events := crossings(2))
    assert (server.events(), proxy.posts, server.posts[1].headers["Cookie"]) == (events, [], None)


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
def test_the_choice_of_events_when_a_dog_turns_out_to_be_a_person(server, choice, expected):
    script = EventScript()
    events = [*script.arrive(0, label="dog"), *script.arrive(1, kind="zone", zone="porch", label="dog")]
    events += [*script.relabel(2, "person"), *script.cross(3), *script.leave(4)]
    with serving(hook(server, **choice)) as output:
        output.publish(events)
    assert ", ".join(f"{event['kind']} {event['phase']}" for event in server.events()) == expected


def test_passing_faults_are_tried_again_and_nothing_overtakes(server, caplog):
    long_headers = b"HTTP/1.1 200 OK\r\nX: " + b"x" * 200_000 + b"\r\n\r\n"
    server.answers = [500, 408, 429, 503, b"", f"POST /{HIDDEN}\r\n\r\n".encode(), long_headers]
    first, second = crossings(2)
    with serving(hook(server)) as output:
        output.publish([first, second])
        assert server.events(9) == [first] * 8 + [second]
    assert len({post.headers["Idempotency-Key"] for post in server.posts[:8]}) == 1
    assert output.lost == 0
    assert f"{server.url}: it closed the connection, or its answer is not HTTP" in caplog.text


def test_a_webhook_that_is_down_holds_up_no_other(server, caplog):
    with Receiver() as late, serving(hook(late), hook(server)) as outputs:
        outputs.publish(events := crossings(3))
        assert server.events(3) == events
        wait_for(lambda: f'"webhook" will try again: {late.url}: Connection refused' in caplog.text)
        assert (outputs.stats("webhook").queued, outputs.stats("webhook-2").problem) == (3, None)
        assert late.come_up().events(3) == events
    assert (server.events(), outputs.lost) == (events, 0)


@pytest.mark.parametrize("when", ["9" * 400, email.utils.formatdate(4e9, usegmt=True)], ids=["seconds", "date"])
def test_retry_after_is_obeyed_up_to_a_limit(server, monkeypatch, when):
    monkeypatch.setattr(client, "MAX_RETRY_AFTER_SECONDS", 0.08)
    server.answers = [(429, {"Retry-After": when}), (503, {"Retry-After": "\u00b2 soon"})]
    with serving(hook(server)) as output:
        output.publish(crossings(1))
        server.events(3)
    assert server.posts[1].at - server.posts[0].at >= 0.08


def test_refusals_and_redirects_are_counted_and_not_repeated(server, caplog):
    with Receiver() as other:
        elsewhere = other.come_up().url.replace("//", f"//me:{HIDDEN}@") + f"/{HIDDEN}"
        server.answers = [f"HTTP/1.1 404 {HIDDEN}\r\n\r\n".encode(), (307, {"Location": elsewhere})]
        server.answers += [(301, {"Location": f"/{HIDDEN}/"}), (302, {"Location": f"http://[{HIDDEN}"})]
        server.answers += [b"HTTP/1.1 103 Hints\r\n\r\nHTTP/1.1 401 No\r\n\r\n"]
        with serving(hook(server)) as output:
            output.publish(events := crossings(6))
        assert (server.events(), other.posts, output.lost) == (events, [], 5)
    for words in ("404 Not Found", f"pointing to {other.url};", "on the same server", "not understood", "401 Una"):
        assert words in caplog.text


def trickling(opening, piece, pause):
    def answer(handler):
        handler.wfile.write(opening)
        while not handler.server.release.wait(pause):
            handler.wfile.write(piece)

    return answer


@pytest.mark.parametrize(
    ("opening", "piece"), [(b"HTTP/1.1 200 OK\r\nX: ", b"x"), (b"", b"HTTP/1.1 100 Go\r\n\r\n")], ids=["header", "100"]
)
def test_a_trickle_meets_the_deadline(server, caplog, opening, piece):
    server.answers = [trickling(opening, piece, 0.01)]
    with serving(hook(server, timeout=0.1)) as output:
        output.publish(crossings(1))
        server.events(2)
    assert "no answer in 0.1 s" in caplog.text


def test_a_tls_handshake_that_meets_the_deadline_leaves_no_connection_open(request):
    # A daemon that is at rest may not collect garbage for a long time.
    gc.disable()
    request.addfinalizer(gc.enable)
    with socket.create_server(("127.0.0.1", 0)) as listener:
        listener.settimeout(DEADLINE)
        url = Secret(f"https://127.0.0.1:{listener.getsockname()[1]}")
        with serving(plugin("webhook", url=url, timeout=0.2)) as output:
            output.publish(crossings(1))
            with listener.accept()[0] as connection:
                connection.settimeout(5)
                while connection.recv(4096):
                    pass
            assert wait_for(lambda: output.stats("webhook").problem).endswith("no answer in 0.2 s")


@pytest.mark.parametrize(("piece", "pause"), [(b"x", 0.01), (bytes(1 << 16), 0)], ids=["slow", "vast"])
def test_an_endless_body_does_not_undo_a_success(server, piece, pause):
    server.answers = [trickling(b"HTTP/1.1 200 OK\r\n\r\n", piece, pause)]
    with serving(hook(server, timeout=120)) as output:
        output.publish(events := crossings(2))
        assert server.events(2) == events
    assert output.lost == 0


def test_what_grows_too_old_is_dropped_and_the_next_goes_out(server):
    server.usual, events = 500, crossings(4)
    with serving(hook(server, max_age=0.15)) as output:
        output.publish(events[:3])
        wait_for(lambda: output.lost == 3)
        server.usual = 200
        # With time to spare on a busy machine.
        output.reload(hook(server))
        output.publish(events[3:])
        wait_for(lambda: events[3] in server.events())
    assert output.lost == 3


def test_a_full_queue_loses_the_newest_but_not_the_end_of_what_has_started(server, monkeypatch):
    monkeypatch.setattr(webhook, "MAX_QUEUED", 3)
    server.answers, script = [server.stall], EventScript()
    events = [*script.arrive(0), *(event for at in range(10) for event in script.cross(at)), *script.leave(11)]
    with serving(hook(server)) as output:
        output.publish(events)
        server.release.set()
    assert (server.events(), output.lost) == ([*events[:3], events[-1]], 8)


def test_closing_cuts_a_pause_short_and_gives_up_after_one_more_failure(server, caplog):
    server.answers = [(503, {"Retry-After": "60"}), 200, 503]
    with serving(hook(server)) as output:
        output.publish(events := crossings(3))
        wait_for(lambda: "will try" in caplog.text)
    assert (server.events(), output.lost) == ([events[0], events[0], events[1]], 2)


def test_a_close_that_is_cut_off_counts_what_waits(server):
    server.usual = server.stall
    with serving(hook(server), close_seconds=0.05) as output:
        output.publish(crossings(3))
    assert output.lost == 3


def test_a_reload_hands_over_what_waits_and_a_start_gets_its_end_though_the_choice_narrows(down):
    script = EventScript()
    with serving(hook(down, "/old")) as output:
        output.publish(events := script.arrive(0))
        output.reload(hook(down, "/new", kinds=("line",)))
        events += [*script.cross(1), *script.leave(2)]
        output.publish(events[1:], script.arrive(3), script.leave(4))
        down.come_up()
    assert (down.events(), {post.path for post in down.posts}, output.lost) == (events, {"/new"}, 0)


def test_at_a_reload_each_of_two_webhooks_to_one_server_keeps_its_own_queue(down):
    script = EventScript()
    with serving(hook(down, "/visits", kinds=("visit",)), hook(down, "/lines", kinds=("line",))) as outputs:
        outputs.publish(script.arrive(0), script.cross(1))
        outputs.reload(
            hook(down, "/zones", kinds=("zone",)),
            hook(down, "/lines", kinds=("line",), timeout=20),
            hook(down, "/visits", kinds=("visit",), timeout=20),
        )
        down.come_up().events(2)
    assert sorted((post.path, post.event["kind"]) for post in down.posts) == [("/lines", "line"), ("/visits", "visit")]


def test_https_needs_a_certificate_that_is_trusted_and_names_the_host(down, tmp_path):
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -keyout key -out cert -subj /CN=hook"
    names = ["-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([program("openssl"), *request.split(), *names], cwd=tmp_path, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    port = down.come_up(tls).server_port

    def problem(host, ca_file=None):
        with serving(plugin("webhook", url=Secret(f"https://{host}:{port}"), ca_file=ca_file)) as output:
            output.publish(events)
        return output.stats("webhook").problem

    events = crossings(1)
    assert "not trusted (self" in problem("127.0.0.1")
    assert "mismatch" in problem("localhost", tmp_path / "cert")
    assert problem("127.0.0.1", tmp_path / "cert") is None
    assert down.events() == events


def test_https_to_a_plain_server_is_explained(server):
    with serving(plugin("webhook", url=Secret(server.url.replace("http", "https")), timeout=1)) as output:
        server.RequestHandlerClass = lambda connection, *_: (connection.recv(4096), connection.sendall(b"HTTP/1.1 400"))
        output.publish(crossings(1))
    assert "does it speak https" in output.stats("webhook").problem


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
    monkeypatch.setitem(STAGES._entries, "litter", [PluginEntry("sightd.stages", "litter", "tidy:Litter", "tidy")])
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
        ({"url": f"http://me:80/{HIDDEN}@127.0.0.1/"}, "url: expected http://"),
        ({"url": f"http://127.0.0.1:65536/{HIDDEN}"}, "url: expected http://"),
        ({"headers": {"A": f"{HIDDEN}\r\nB: c"}}, 'headers: "A" must be one line'),
        ({"headers": {f"A: {HIDDEN}": "b"}}, "headers: a name may hold"),
        ({"headers": {"content-Length": "0"}}, "not for a configuration"),
        ({"headers": {"a": "1", "A": "2"}}, "differ only in case"),
        ({"token": f"Bearer {HIDDEN}"}, "token: expected the token alone"),
        ({"token": HIDDEN, "headers": {"AUTHORIZATION": "b"}}, "only one of"),
        ({"ca_file": "s.yaml"}, "ca_file: .* holds no certificate"),
        ({"ca_file": "none"}, "ca_file: cannot read"),
        ({"phases": ["begin"]}, "phases.*expected 'start'"),
        ({"labels": []}, "labels: expected a list of at least 1"),
        ({"kinds": ["zone"] * 257}, "kinds: expected a list of at most 256"),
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
        parsed = parse_url(url)
    except ValueError as error:
        shown = str(error)
    else:
        shown = origin_of(parsed)
        assert all(" " < char <= "~" for char in parsed.raw_path.decode() + shown)
        assert parsed.raw_path.startswith(b"/")
    assert HIDDEN not in shown
