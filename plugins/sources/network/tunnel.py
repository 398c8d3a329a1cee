"""Lets FFmpeg speak plain RTSP or RTMP through a TLS connection that Python has checked."""

import contextlib
import selectors
import socket
import ssl
import threading
from collections.abc import Iterator

# More than a TLS record, so that no decrypted byte stays behind where the selector cannot see it.
_CHUNK_BYTES = 1 << 16
_SEND_SECONDS = 5.0


@contextlib.contextmanager
def tunnel(secure: socket.socket) -> Iterator[int]:
    """Yields a loopback port whose first connection is joined to `secure`. That must be closed before the block ends.

    The port is held to the end, so that no other program can take it over and ask FFmpeg for the login.
    """
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=_relay, args=(listener, secure), name="tunnel", daemon=True)
        thread.start()
        try:
            yield listener.getsockname()[1]
        finally:
            # This wakes a thread that still waits to accept.
            listener.shutdown(socket.SHUT_RDWR)
            thread.join(_SEND_SECONDS)


def _relay(listener: socket.socket, secure: socket.socket) -> None:
    with contextlib.suppress(OSError), listener.accept()[0] as local, selectors.DefaultSelector() as selector:
        selector.register(local, selectors.EVENT_READ, (local, secure))
        selector.register(secure, selectors.EVENT_READ, (secure, local))
        while True:
            for key, _ in selector.select():
                origin, target = key.data
                # What has come may be half a record, or one that holds no data.
                secure.setblocking(False)
                try:
                    data = origin.recv(_CHUNK_BYTES)
                except (ssl.SSLWantReadError, ssl.SSLWantWriteError):
                    continue
                if not data:
                    return
                secure.settimeout(_SEND_SECONDS)
                target.sendall(data)
