"""HTTP servers on the loopback address."""

import contextlib
import http.server
import io
import itertools
import secrets
import socket
import threading
import time

from PIL import Image

# Below those that the kernel hands out, so that no other socket takes one before its server starts or restarts.
_PORTS = range(20_000, 32_000)
_turns = itertools.count(secrets.randbelow(len(_PORTS)))


def free_port():
    for turn in itertools.islice(_turns, len(_PORTS)):
        with contextlib.suppress(OSError), socket.create_server(("127.0.0.1", _PORTS[turn % len(_PORTS)])) as listener:
            return listener.getsockname()[1]
    raise OSError("no port is free")


@contextlib.contextmanager
def http_server(respond, tls=None):
    """Yields the server's URL. `respond` gets each GET request's handler."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            with contextlib.suppress(OSError):
                respond(self)

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def reply(handler, body, status=200, headers=None):
    handler.send_response(status)
    for name, value in {"Content-Length": len(body), **(headers or {})}.items():
        handler.send_header(name, str(value))
    handler.end_headers()
    handler.wfile.write(body)


def jpeg(rgb, **options):
    data = io.BytesIO()
    Image.fromarray(rgb).save(data, "JPEG", quality=95, **options)
    return data.getvalue()


def stream_mjpeg(handler, jpegs, interval=0.04):
    handler.send_response(200)
    handler.send_header("Content-Type", "multipart/x-mixed-replace; boundary=frame")
    handler.end_headers()
    for data in jpegs:
        handler.wfile.write(
            b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(data), data)
        )
        time.sleep(interval)
