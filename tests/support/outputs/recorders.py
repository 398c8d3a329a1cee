"""Callers that speak as Frigate and DeepStack's clients do, and a stand-in for the daemon behind an output."""

import asyncio
import contextlib
import http.client
import io
import json
import threading

import numpy as np
import zmq
from PIL import Image

from sightd.core.records import DetectionResult
from sightd.plugins.context import ModelInfo, OutputContext
from tests.support.daemon import DEADLINE

TOY_RENAMES = {"red": "dog", "green": "person", "blue": "car"}
DOG = 17


@contextlib.contextmanager
def zmq_caller(endpoint, kind=zmq.REQ):
    with zmq.Context.instance().socket(kind) as caller:
        caller.rcvtimeo, caller.linger = 1000 * DEADLINE, 0
        caller.connect(endpoint)
        yield caller


def tensor_parts(tensor):
    header = {"shape": list(tensor.shape), "dtype": tensor.dtype.name, "model_type": "ssd"}
    return [json.dumps(header).encode(), tensor.tobytes()]


def exchange(caller, parts):
    caller.send_multipart(parts)
    return caller.recv_multipart()


def handshake(caller):
    (reply,) = exchange(caller, [b'{"model_request": true, "model_name": "sightd"}'])
    return json.loads(reply)


def rows_in(reply):
    """Those that are used. It fails on a refusal."""
    assert len(reply) == 1, reply[0]
    rows = np.frombuffer(reply[0], np.float32).reshape(20, 6)
    return rows[rows.any(axis=1)]


def refusal_in(reply):
    """Its reason. It fails on anything that Frigate could not read as 20 empty rows."""
    header, data = json.loads(reply[0]), reply[1]
    assert (len(reply), header["shape"], header["dtype"], data) == (2, [20, 6], "float32", bytes(480))
    return header["error"]


def encoded(rgb, kind="PNG", **options):
    data = io.BytesIO()
    (rgb if isinstance(rgb, Image.Image) else Image.fromarray(rgb)).save(data, kind, **options)
    return data.getvalue()


def form(**fields):
    """The body and its headers. A file has no content type, as from Frigate."""
    body = b"".join(
        b'--edge\r\nContent-Disposition: form-data; name="%b"%b\r\n\r\n%b\r\n'
        % (name.encode(), *((b'; filename="image"', value) if isinstance(value, bytes) else (b"", value.encode())))
        for name, value in fields.items()
    )
    return body + b"--edge--\r\n", {"Content-Type": "multipart/form-data; boundary=edge"}


def call(port, body=None, headers=None, *, path="/v1/vision/detection", method="POST"):
    """The status and the JSON. Whatever the request, the answer must be JSON of a stated length."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=DEADLINE)) as connection:
        connection.request(method, path, body, headers or {})
        response = connection.getresponse()
        data = response.read()
    assert (response.headers["Content-Type"], response.headers["Content-Length"]) == (
        "application/json",
        str(len(data)),
    )
    return response.status, json.loads(data)


class FakeDaemon:
    """`find` takes a frame and a threshold. While `is_stalled`, pictures wait."""

    def __init__(self, labels, find, size=(128, 128)):
        self.model, self.find = ModelInfo("toy", tuple(labels), size), find
        self.is_stalled, self.waiting = False, 0
        self.outcomes = []
        self.count_request = self.outcomes.append

    async def detect(self, frame, threshold, *, max_wait):
        self.waiting += 1
        try:
            while self.is_stalled:
                await asyncio.sleep(0.005)
        finally:
            self.waiting -= 1
        found = self.find(frame, threshold)
        return found if isinstance(found, DetectionResult) else DetectionResult(found)


@contextlib.contextmanager
def running_in_thread(output, daemon, *, start=True):
    """On an event loop in another thread, which must meet no exception."""

    async def begin():
        output.open()
        if start:
            await output.start(dict)

    loop, faults = asyncio.new_event_loop(), []
    loop.set_exception_handler(lambda _, fault: faults.append(fault))
    (thread := threading.Thread(target=loop.run_forever)).start()
    output.context = OutputContext("detector", daemon)
    try:
        asyncio.run_coroutine_threadsafe(begin(), loop).result(DEADLINE)
        yield output
    finally:
        try:
            asyncio.run_coroutine_threadsafe(output.close(), loop).result(DEADLINE)
        finally:
            loop.call_soon_threadsafe(loop.stop)
            thread.join()
            loop.close()
    assert not faults
