"""A server on the loopback address that notes each POST, and answers as a test tells it."""

import contextlib
import http.server
import json
import threading
import time
from types import SimpleNamespace

from tests.support.daemon import wait_for
from tests.support.servers import reply


class Receiver(http.server.ThreadingHTTPServer):
    """Each of `answers` is used once, and then `usual`: a status, a status with headers, raw bytes or a function."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.answers, self.usual, self.posts = [], 200, []
        self.release = threading.Event()
        self._is_up = False

    def come_up(self, tls=None):
        self.server_activate()
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.005,), daemon=True).start()
        self._is_up = True
        return self

    def events(self, at_least=0):
        wait_for(lambda: len(self.posts) >= at_least)
        return [post.event for post in self.posts]

    def stall(self, handler):
        self.release.wait()
        reply(handler, b"")

    def __exit__(self, *_):
        self.release.set()
        if self._is_up:
            self.shutdown()
        self.server_close()


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual
        self.server.posts.append(
            SimpleNamespace(event=event, path=self.path, headers=self.headers, at=time.monotonic())
        )
        with contextlib.suppress(ConnectionError):
            match answer:
                case int():
                    reply(self, b"", answer)
                case (status, headers):
                    reply(self, b"", status, headers)
                case bytes():
                    self.wfile.write(answer)
                case _:
                    answer(self)

    def log_message(self, *_):
        pass
