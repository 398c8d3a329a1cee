"""A small ONVIF camera: its device and media services on loopback, and its answer to a WS-Discovery probe."""

import base64
import contextlib
import hashlib
import http.server
import re
import socket
import threading
import uuid
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from xml.etree import ElementTree
from xml.sax.saxutils import escape

from tests.support.servers import reply

_ENVELOPE = (
    '<?xml version="1.0"?><e:Envelope xmlns:e="http://www.w3.org/2003/05/soap-envelope" '
    'xmlns:tt="http://www.onvif.org/ver10/schema" xmlns:tds="http://www.onvif.org/ver10/device/wsdl" '
    'xmlns:trt="http://www.onvif.org/ver10/media/wsdl" xmlns:dn="http://www.onvif.org/ver10/network/wsdl" '
    'xmlns:a="http://schemas.xmlsoap.org/ws/2004/08/addressing" '
    'xmlns:d="http://schemas.xmlsoap.org/ws/2005/04/discovery"><e:Header>{}</e:Header><e:Body>{}</e:Body></e:Envelope>'
)
_REFUSAL = "<e:Fault><e:Code><e:Subcode><e:Value>ter:NotAuthorized</e:Value></e:Subcode></e:Code></e:Fault>"
# The address that it believes it has. The name is reserved, and no host has it.
_STALE_HOST = "camera.invalid"


@dataclass
class OnvifCamera:
    login: tuple | None = ("admin", "s3<ret é")
    uses_http_digest: bool = False
    profiles: tuple = (("main", "lens", 2560, 1440), ("door", "lens", 640, 360), ("tiny", "lens", 320, 180))
    """Each has a token, which is also its stream's path, a video source and a size."""
    switched_off: tuple = ()
    """The tokens of the profiles that have no stream."""
    challenge: str = 'Digest realm="camera", nonce="abc"'
    rtsp_port: int = 554
    url: str = ""
    users_seen: set = field(default_factory=set)

    def clock(self):
        """It has never been set."""
        return datetime.now(UTC) - timedelta(days=9000)

    def answer(self, action, request, port):
        if action == "GetSystemDateAndTime":
            stamp = (
                "<tt:Time><tt:Hour>%H</tt:Hour><tt:Minute>%M</tt:Minute><tt:Second>%S</tt:Second></tt:Time>"
                "<tt:Date><tt:Year>%Y</tt:Year><tt:Month>%m</tt:Month><tt:Day>%d</tt:Day></tt:Date>"
            )
            return f"<tds:SystemDateAndTime><tt:UTCDateTime>{self.clock():{stamp}}</tt:UTCDateTime></tds:SystemDateAndTime>"  # noqa: E501
        if action == "GetCapabilities":
            address = f"<tt:XAddr>http://{_STALE_HOST}:{port}/onvif/media</tt:XAddr>"
            return f"<tds:Capabilities><tt:Media>{address}</tt:Media></tds:Capabilities>"
        if action == "GetProfiles":
            return "".join(
                f'<trt:Profiles token="{token}"><tt:VideoSourceConfiguration><tt:SourceToken>{lens}</tt:SourceToken>'
                f"</tt:VideoSourceConfiguration><tt:VideoEncoderConfiguration><tt:Resolution><tt:Width>{width}"
                f"</tt:Width><tt:Height>{height}</tt:Height></tt:Resolution></tt:VideoEncoderConfiguration>"
                "</trt:Profiles>"
                for token, lens, width, height in self.profiles
            )
        if (token := request.findtext(".//{*}ProfileToken")) in self.switched_off:
            return "<e:Fault><e:Reason><e:Text>no signal</e:Text></e:Reason></e:Fault>"
        stream = f"rtsp://{_STALE_HOST}:{self.rtsp_port}/{token}?a=1&b=2"
        return f"<trt:MediaUri><tt:Uri>{escape(stream)}</tt:Uri></trt:MediaUri>"

    def accepts_token(self, request):
        user, digest, nonce, created = (
            request.findtext(f".//{{*}}UsernameToken/{{*}}{name}")
            for name in ("Username", "Password", "Nonce", "Created")
        )
        if user is None:
            return False
        self.users_seen.add(user)
        expected = hashlib.sha1(base64.b64decode(nonce) + created.encode() + self.login[1].encode()).digest()
        is_recent = abs(datetime.fromisoformat(created) - self.clock()) < timedelta(minutes=5)
        return is_recent and (user, base64.b64decode(digest)) == (self.login[0], expected)

    def accepts_digest(self, authorization, path):
        def md5(*parts):
            return hashlib.md5(":".join(parts).encode()).hexdigest()

        return md5(md5(self.login[0], "camera", self.login[1]), "abc", md5("POST", path)) in authorization


class _Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        camera = self.server.camera
        request = ElementTree.fromstring(self.rfile.read(int(self.headers["Content-Length"])))
        namespace, action = request.find("{*}Body")[0].tag.split("}")
        if ("/media/" in namespace) != (self.path == "/onvif/media"):
            return reply(self, b"", 404)
        if camera.login and action != "GetSystemDateAndTime":
            if not camera.uses_http_digest and not camera.accepts_token(request):
                return reply(self, _ENVELOPE.format("", _REFUSAL).encode(), 400)
            if camera.uses_http_digest and not camera.accepts_digest(self.headers.get("Authorization", ""), self.path):
                return reply(self, b"", 401, {"WWW-Authenticate": camera.challenge})
        body = f"<tds:{action}Response>{camera.answer(action, request, self.server.server_port)}</tds:{action}Response>"
        return reply(self, _ENVELOPE.format("", body).encode())

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def onvif_camera(**behaviour):
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.camera = OnvifCamera(url=f"http://127.0.0.1:{server.server_port}/onvif/device_service", **behaviour)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield server.camera
        finally:
            server.shutdown()


def answer_probes(camera, interface):
    """Answers from now on, and returns the list of probes heard. Use it only in a network namespace of your own."""
    heard, listener = [], socket.socket(type=socket.SOCK_DGRAM)
    listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    listener.bind(("", 3702))
    membership = socket.inet_aton("239.255.255.250") + socket.inet_aton(interface)
    listener.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)

    def answer():
        while True:
            probe, sender = listener.recvfrom(65536)
            heard.append(probe)
            request_id = re.search(r"MessageID>(.*?)<", probe.decode())[1]
            header = (
                f"<a:MessageID>{uuid.uuid4().urn}</a:MessageID><a:RelatesTo>{request_id}</a:RelatesTo>"
                "<a:Action>http://schemas.xmlsoap.org/ws/2005/04/discovery/ProbeMatches</a:Action>"
            )
            matches = "".join(
                f"<d:ProbeMatch><a:EndpointReference><a:Address>urn:{name}</a:Address></a:EndpointReference>"
                f"<d:Types>{types}</d:Types><d:Scopes>onvif://www.onvif.org/name/{name}</d:Scopes>"
                f"<d:XAddrs>http://[fe80::1]/onvif {camera.url}</d:XAddrs><d:MetadataVersion>1</d:MetadataVersion>"
                "</d:ProbeMatch>"
                for name, types in (("Front%20door", "dn:NetworkVideoTransmitter tds:Device"), ("Lock", "tds:Device"))
            )
            listener.sendto(b"junk", sender)
            listener.sendto(_ENVELOPE.format(header, f"<d:ProbeMatches>{matches}</d:ProbeMatches>").encode(), sender)

    threading.Thread(target=answer, daemon=True).start()
    return heard
