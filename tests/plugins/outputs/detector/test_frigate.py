import contextlib
import json
import os
import socket
import stat
import threading

import numpy as np
import pytest
import zmq
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sightd.core.errors import SightdError
from sightd.core.records import Detection
from sightd.plugins.context import BusyError, ModelInfo
from sightd.plugins.outputs.common import held_bytes
from sightd.plugins.outputs.common.detector import service
from sightd.plugins.outputs.common.held_bytes import HeldBytes
from sightd.plugins.outputs.frigate import router, zmtp
from sightd.plugins.outputs.frigate.output import FrigateOptions, FrigateOutput
from tests.support.daemon import DEADLINE, running_daemon, wait_for
from tests.support.outputs.recorders import (
    DOG,
    TOY_RENAMES,
    exchange,
    handshake,
    refusal_in,
    rows_in,
    running_in_thread,
    tensor_parts,
    zmq_caller,
)
from tests.support.servers import free_port, http_server
from tests.support.toy import scene

PICTURE = scene("red", column=1, row=2)[None]
PARTS = tensor_parts(PICTURE)
READY = {"model_available": True, "model_loaded": True}


def serving(daemon, endpoint=None, **options):
    endpoint = endpoint or f"tcp://127.0.0.1:{free_port()}"
    return running_in_thread(
        FrigateOutput(FrigateOptions(endpoint=endpoint, rename=TOY_RENAMES, **options)), daemon, start=False
    )


@pytest.fixture
def caller(daemon):
    with serving(daemon) as output, zmq_caller(str(output)) as connected:
        yield connected


@pytest.fixture(params=["tcp", "ipc"])
def endpoint(request):
    """The path of `tmp_path` may be too long for a socket."""
    return f"tcp://127.0.0.1:{free_port()}" if request.param == "tcp" else f"ipc://{os.environ['XDG_RUNTIME_DIR']}/f"


def assert_finds_the_dog(reply):
    ((class_id, score, *box),) = rows_in(reply)
    assert (class_id, box) == (DOG, [0.5, 0.25, 0.75, 0.5])
    assert score > 0.9


def test_every_layout_type_and_scale(caller):
    for axes in ((0, 1, 2, 3), (0, 3, 1, 2), (1, 2, 0, 3), (1, 2, 3, 0)):
        for values in (PICTURE, PICTURE.astype(np.float32), PICTURE.astype(np.float32) / 255):
            assert_finds_the_dog(exchange(caller, tensor_parts(values.transpose(axes))))


@pytest.mark.parametrize("pixels", ["bgr", "yuv"])
def test_other_pixel_formats(daemon, pixels):
    red_or_black = np.where(PICTURE[..., :1], np.uint8([81, 90, 240]), np.uint8([16, 128, 128]))
    with serving(daemon, input_pixel_format=pixels) as output, zmq_caller(str(output)) as caller:
        assert_finds_the_dog(exchange(caller, tensor_parts(PICTURE[..., ::-1] if pixels == "bgr" else red_or_black)))


def test_the_best_twenty_are_sent_in_order(daemon, caller):
    daemon.find = lambda *_: [Detection("green", 1, 0.5 + n / 100, (n, 0, n + 1, 8)) for n in range(30)]
    assert rows_in(exchange(caller, PARTS))[:, 1] == pytest.approx([0.79 - n / 100 for n in range(20)])


def test_the_handshake_succeeds_while_the_model_loads_and_uploads_do_not(daemon, caller):
    def loading(*_):
        raise BusyError("the model is loading")

    daemon.find = loading
    assert handshake(caller) == READY
    assert refusal_in(exchange(caller, PARTS)) == "the model is loading"
    (reply,) = exchange(caller, [b'{"model_data": true, "model_name": "m.onnx"}', b"weights"])
    assert json.loads(reply).items() >= {"model_saved": False, "model_loaded": False}.items()


def test_a_new_models_gaps_are_logged_once(daemon, caller, caplog):
    daemon.model = ModelInfo("other", ("red", "green", "blue", "fox", "cat"), (128, 128))
    daemon.find = lambda *_: [Detection("fox", 3, 0.9, (0, 0, 8, 8)), Detection("cat", 4, 0.8, (0, 0, 8, 8))]
    for _ in range(2):
        assert rows_in(exchange(caller, PARTS))[:, 0].tolist() == [16]
    assert caplog.text.count('has no "fox"') == 1


def test_junk_is_refused_with_its_cause(daemon):
    def header(shape, dtype="uint8"):
        return json.dumps({"shape": shape, "dtype": dtype}).encode()

    cases = [
        ([b""], "not a JSON object"),
        ([b"[" * 4000, b""], "not a JSON object"),
        ([b'{"a": "%b"}' % (b"a" * 5000), b""], "4,096 bytes"),
        (PARTS[:1], "not as 1 part"),
        ([*PARTS, b"more"], "not as 3 part"),
        ([PARTS[0], PARTS[1][1:]], "takes 98,304 bytes, but 98,303 came"),
        ([header([1, -2, -2, 3]), bytes(12)], '"shape"'),
        ([header([1, 2, 2, 3], "object"), bytes(96)], '"dtype"'),
        ([header([2, 2, 2, 3]), bytes(24)], "not one picture"),
        ([header([1, 3000, 3000, 3]), b""], "limit is 4,194,304 pixels"),
        (tensor_parts(np.full((1, 2, 2, 3), np.nan, np.float32)), "from nan"),
        (tensor_parts(np.full((1, 2, 2, 3), -1, np.float32)), "from -1"),
    ]
    with serving(daemon) as output, zmq_caller(str(output)) as caller:
        for parts, cause in cases:
            assert cause in refusal_in(exchange(caller, parts))
        assert_finds_the_dog(exchange(caller, PARTS))
        assert output.context.lost == len(cases)


JSON = st.recursive(st.none() | st.integers(-1, 4) | st.floats() | st.sampled_from(["uint8", "float32"]), st.lists)


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.fixed_dictionaries({"shape": JSON, "dtype": JSON}).map(json.dumps).map(str.encode) | st.binary(), st.binary())
def test_any_header_gets_a_reply_that_frigate_can_read(caller, header, data):
    assert refusal_in(exchange(caller, [header, data]))


def test_overload_is_refused_while_the_rest_wait(daemon):
    daemon.is_stalled = True
    with serving(daemon) as output, zmq_caller(str(output), zmq.DEALER) as caller:
        for _ in range(20):
            caller.send_multipart(PARTS)
        assert ["16 pictures are waiting" in refusal_in(caller.recv_multipart()) for _ in range(4)] == [True] * 4
        daemon.is_stalled = False
        for _ in range(16):
            assert_finds_the_dog(caller.recv_multipart())


def test_a_stalled_engine_is_not_waited_for_without_end(daemon, monkeypatch):
    monkeypatch.setattr(service, "MAX_INFERENCE_SECONDS", 0.01)
    daemon.is_stalled = True
    with serving(daemon, max_wait=0.01) as output, zmq_caller(str(output)) as caller:
        assert "no result in 0.02 s" in refusal_in(exchange(caller, PARTS))


def test_a_caller_that_times_out_gives_up_its_place_and_no_other(daemon, endpoint):
    daemon.is_stalled = True
    with serving(daemon, endpoint), zmq_caller(endpoint) as patient:
        patient.send_multipart(PARTS)
        for _ in range(3):
            with zmq_caller(endpoint) as hasty:
                assert handshake(hasty) == READY
                hasty.send_multipart(PARTS)
                wait_for(lambda: daemon.waiting == 2)
            wait_for(lambda: daemon.waiting == 1)
        daemon.is_stalled = False
        assert_finds_the_dog(patient.recv_multipart())


def test_a_connection_beyond_the_limit_is_refused_until_there_is_room(daemon, endpoint, monkeypatch, caplog):
    monkeypatch.setattr(router, "MAX_CONNECTIONS", 1)
    with serving(daemon, endpoint) as output, zmq_caller(endpoint) as first:
        assert handshake(first) == READY
        with zmq_caller(endpoint, zmq.DEALER) as second:
            wait_for(lambda: output.context.lost >= 2)
            assert handshake(first) == READY
            assert "there are already 1 connections" in caplog.text
            second.send(b"{}")
            assert not second.poll(200)
            first.close()
            wait_for(lambda: second.send(b"{}") or second.poll(100))


@pytest.mark.parametrize(
    ("parts", "cause"),
    [([b""] * 9, "limit of 8 parts"), ([PARTS[1], PARTS[1]], "limit of 100,000 bytes")],
    ids=["parts", "bytes"],
)
def test_a_message_beyond_the_limits_ends_only_its_connection(daemon, monkeypatch, caplog, parts, cause):
    monkeypatch.setattr(zmtp, "MAX_MESSAGE_BYTES", 100_000)
    with serving(daemon) as output, zmq_caller(str(output)) as caller, zmq_caller(str(output)) as greedy:
        with greedy.get_monitor_socket(zmq.EVENT_DISCONNECTED) as monitor:
            greedy.send_multipart(parts)
            assert monitor.poll(1000 * DEADLINE)
            greedy.disable_monitor()
        assert_finds_the_dog(exchange(caller, PARTS))
    assert (cause in caplog.text, HeldBytes.total) == (True, 0)


def test_with_no_room_a_picture_is_refused_but_a_handshake_is_not(daemon, monkeypatch):
    monkeypatch.setattr(held_bytes, "MAX_HELD_BYTES", sum(map(len, PARTS)) + 1000)
    daemon.is_stalled = True
    with serving(daemon) as output, zmq_caller(str(output)) as first, zmq_caller(str(output)) as second:
        first.send_multipart(PARTS)
        wait_for(lambda: daemon.waiting)
        assert "bytes of requests are waiting" in refusal_in(exchange(second, PARTS))
        assert json.loads(*exchange(second, [b'{"model_request": true}'.ljust(2000)])) == READY
        daemon.is_stalled = False
        assert_finds_the_dog(first.recv_multipart())
        assert_finds_the_dog(exchange(second, PARTS))


def test_a_caller_with_heartbeats_a_name_and_numbered_requests(daemon):
    with serving(daemon) as output, zmq.Context.instance().socket(zmq.REQ) as caller:
        caller.rcvtimeo, caller.linger, caller.identity = 1000 * DEADLINE, 0, b"x" * 255
        caller.req_correlate, caller.heartbeat_ivl, caller.heartbeat_timeout = 1, 1, 1000 * DEADLINE
        caller.connect(str(output))
        for _ in range(5):
            assert_finds_the_dog(exchange(caller, PARTS))


GREETING = bytes.fromhex("ff 0000000000000001 7f 0301") + b"NULL" + bytes(48)


@pytest.mark.parametrize(
    ("sent", "ending"),
    [
        (b"", bytes(48)),
        (b"GET / HTTP/1.1\r\n".ljust(64), bytes(48)),
        (GREETING + b"\x06" + b"\xff" * 8, b"ROUTER"),
        (GREETING + b"\x04\x09\x04PING\0\0hi" + b"\x00\xffcut short", b"\x04\x07\x04PONGhi"),
    ],
    ids=["silent", "http", "long command", "ping and half a message"],
)
def test_a_caller_that_breaks_the_protocol_is_closed(daemon, monkeypatch, sent, ending):
    monkeypatch.setattr(zmtp, "GREETING_SECONDS", DEADLINE if sent else 0.01)
    monkeypatch.setattr(zmtp, "MESSAGE_SECONDS", 0.01)
    port = free_port()
    with serving(daemon, f"tcp://127.0.0.1:{port}"), socket.create_connection(("127.0.0.1", port), DEADLINE) as raw:
        raw.sendall(sent)
        assert b"".join(iter(lambda: raw.recv(1000), b"")).endswith(ending)
    assert HeldBytes.total == 0


def test_a_place_in_use_is_refused_and_is_free_after_closing(daemon, endpoint):
    for _ in range(2):
        with serving(daemon, endpoint), zmq_caller(endpoint) as caller:
            with pytest.raises(SightdError, match=r"(in use|already listens).*set outputs\.frigate\.endpoint"):
                contextlib.ExitStack().enter_context(serving(daemon, endpoint))
            assert handshake(caller) == READY


def test_an_ipc_file_is_replaced_only_if_it_is_a_stale_socket(daemon):
    path = f"{os.environ['XDG_RUNTIME_DIR']}/f"
    with socket.socket(socket.AF_UNIX) as stale:
        stale.bind(path)
    with serving(daemon, f"ipc://{path}"), zmq_caller(f"ipc://{path}") as caller:
        assert (handshake(caller), stat.S_IMODE(os.stat(path).st_mode)) == (READY, 0o660)
    os.mknod(path)
    with pytest.raises(SightdError, match="is not a socket"):
        contextlib.ExitStack().enter_context(serving(daemon, f"ipc://{path}"))
    assert os.path.isfile(path)


def test_only_loopback_needs_no_waiver():
    assert FrigateOptions().endpoint == "tcp://127.0.0.1:5555"
    for local, shown in (("tcp://localhost:1", "tcp://127.0.0.1:1"), ("tcp://[::1]:1", "tcp://[::1]:1")):
        assert str(FrigateOutput(FrigateOptions(endpoint=local))) == shown
    for exposed in ("tcp://*:1", "tcp://0.0.0.0:1", "tcp://[::]:1"):
        with pytest.raises(ValueError, match=r"endpoint: .*allow_unauthenticated"):
            FrigateOptions(endpoint=exposed)
        assert FrigateOptions(endpoint=exposed, allow_unauthenticated=True).endpoint == exposed
    for junk in ("5555", "tcp://127.0.0.1", "tcp://127.0.0.1:0", "tcp://eth0:1", "ipc://here", "udp://127.0.0.1:1"):
        with pytest.raises(ValueError, match="endpoint: expected"):
            FrigateOptions(endpoint=junk)


@pytest.mark.rig
def test_the_daemon_answers_the_handshake_before_it_has_its_model(tmp_path, monkeypatch):
    asked, release, endpoint = threading.Event(), threading.Event(), f"tcp://127.0.0.1:{free_port()}"
    with http_server(lambda _: asked.set() or release.wait(DEADLINE)) as mirror, zmq_caller(endpoint) as caller:
        monkeypatch.setenv("SIGHTD_MODEL_MIRROR", mirror)
        with running_daemon(tmp_path, "yolov3-tiny", {}, outputs={"frigate": {"endpoint": endpoint}}):
            assert (handshake(caller), asked.wait(DEADLINE), handshake(caller)) == (READY, True, READY)
            assert "the model is loading" in refusal_in(exchange(caller, PARTS))
        release.set()
