"""A small RTSP camera on the loopback address, which misbehaves to order."""

import base64
import contextlib
import re
import socket
import socketserver
import struct
import threading
import time
from dataclasses import dataclass, field
from fractions import Fraction

import av

VIDEO = "m=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=fmtp:96 packetization-mode=1\r\na=control:track\r\n"
AUDIO = "m=audio 0 RTP/AVP 0\r\na=control:track\r\n"
_PAYLOAD = 1200


def h264(pictures, key_interval=5, pixels="yuv420p"):
    """Each picture's bytes. Key frames bring their parameter sets."""
    encoder = av.CodecContext.create("libx264", "w")
    encoder.height, encoder.width = pictures[0].shape[:2]
    encoder.pix_fmt, encoder.time_base, encoder.thread_count = pixels, Fraction(1, 25), 1
    encoder.options = {"tune": "zerolatency", "x264-params": f"keyint={key_interval}:scenecut=0", "qp": "20"}
    frames = [av.VideoFrame.from_ndarray(picture, "rgb24") for picture in pictures]
    return [bytes(packet) for frame in [*frames, None] for packet in encoder.encode(frame)]


def rtp(clip):
    """For each picture, its packets as RFC 6184 lays them out. Leave some out, and their numbers are missing."""
    pictures, number = [], 0
    for index, data in enumerate(clip):
        payloads = [piece for unit in re.split(b"\0?\0\0\1", data)[1:] for piece in _fragments(unit)]
        pictures.append([])
        for place, payload in enumerate(payloads, 1):
            number += 1
            marker = 0x80 if place == len(payloads) else 0
            pictures[-1].append(struct.pack(">BBHII", 0x80, 96 | marker, number, 3600 * (index + 1), 1) + payload)
    return pictures


def _fragments(unit):
    if len(unit) <= _PAYLOAD:
        return [unit]
    pieces = [unit[start : start + _PAYLOAD] for start in range(1, len(unit), _PAYLOAD)]
    flags = [0x80, *[0] * (len(pieces) - 2), 0x40]
    return [
        bytes([unit[0] & 0xE0 | 28, flag | unit[0] & 31]) + piece for flag, piece in zip(flags, pieces, strict=True)
    ]


@dataclass
class RtspCamera:
    pictures: list = field(default_factory=list)
    media: str = VIDEO
    login: str | None = None
    challenge: str = 'Basic realm="camera"'
    transports: tuple = ("tcp", "udp")
    refusal: str = "461 Unsupported Transport"
    """With "200 OK", it answers with a transport that was not asked for."""
    silent: bool = False
    hangs_up: bool = True
    """After the last picture. Otherwise it keeps the connection and sends nothing."""
    interval: float = 0
    url: str = ""
    greetings: int = 0
    """How many connections have opened a handshake."""
    played: list = field(default_factory=list)
    """The transport of each PLAY."""
    connections: set = field(default_factory=set)
    """Those still open."""


class _Session(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    # So that a client which waits in vain fails its test, and does not hang.
    timeout = 30
    transport = "tcp"

    def handle(self):
        self.camera = self.server.camera
        self.camera.connections.add(self)
        # The test may also close the UDP socket while this still plays.
        with contextlib.suppress(OSError):
            while request := self._request():
                self.camera.greetings += request[2].get("CSeq") == "1"
                if not self.camera.silent:
                    self._answer(*request)
        self.camera.connections.remove(self)

    def _request(self):
        lines = []
        while line := self.rfile.readline().decode("latin-1").strip():
            lines.append(line)
        return lines and (*lines[0].split()[:2], dict(line.partition(": ")[::2] for line in lines[1:]))

    def _answer(self, method, url, headers):
        status, extra, body = "200 OK", "", ""
        login = self.camera.login
        if login and headers.get("Authorization") != "Basic " + base64.b64encode(login.encode()).decode():
            status, extra = "401 Unauthorized", f"WWW-Authenticate: {self.camera.challenge}\r\n"
        elif "/door" not in url:
            status = "404 Not Found"
        elif method == "DESCRIBE":
            body = f"v=0\r\ns=door\r\nc=IN IP4 127.0.0.1\r\nt=0 0\r\n{self.camera.media}"
        elif method == "SETUP":
            status, extra = self._set_up(headers["Transport"])
        head = f"RTSP/1.0 {status}\r\nCSeq: {headers.get('CSeq')}\r\n{extra}Content-Length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())
        if method == "PLAY":
            self._play()

    def _set_up(self, wish):
        self.transport = "tcp" if "/TCP" in wish else "udp"
        if self.transport not in self.camera.transports or "multicast" in wish:
            other = "RTP/AVP;unicast" if self.transport == "tcp" else "RTP/AVP/TCP;unicast"
            return self.camera.refusal, f"Transport: {other};interleaved=0-1\r\n"
        if self.transport == "udp":
            self.port = int(re.search(r"client_port=(\d+)", wish)[1])
            wish += ";server_port={0}-{0}".format(self.server.udp.getsockname()[1])
        return "200 OK", f"Session: 1\r\nTransport: {wish}\r\n"

    def _play(self):
        self.camera.played.append(self.transport)
        for packets in self.camera.pictures:
            for packet in packets:
                if self.transport == "tcp":
                    self.wfile.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                else:
                    self.server.udp.sendto(packet, ("127.0.0.1", self.port))
            time.sleep(self.camera.interval)
        if self.camera.hangs_up and self.transport == "tcp":
            self.connection.shutdown(socket.SHUT_WR)


@contextlib.contextmanager
def rtsp_camera(pictures=(), tls=None, **behaviour):
    camera = RtspCamera(pictures, **behaviour)
    with (
        socketserver.ThreadingTCPServer(("127.0.0.1", 0), _Session) as server,
        socket.socket(type=socket.SOCK_DGRAM) as udp,
    ):
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        udp.bind(("127.0.0.1", 0))
        server.camera, server.udp, server.daemon_threads = camera, udp, True
        camera.url = f"rtsp://127.0.0.1:{server.server_address[1]}/door"
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield camera
        finally:
            server.shutdown()
