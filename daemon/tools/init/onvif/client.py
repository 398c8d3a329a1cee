"""The four ONVIF calls that lead from a camera's address to its streams."""

import base64
import contextlib
import hashlib
import secrets
import time
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import NamedTuple
from xml.etree import ElementTree
from xml.sax.saxutils import escape

import httpx

from sightd.core.errors import SourceError, excerpt
from sightd.core.records import Size
from sightd.plugins.sources.network.digest import explain_digest
from sightd.plugins.sources.network.tls import fingerprint_to_trust, tls_context

MAX_REPLY_BYTES = 1 << 20
_TIMEOUT_SECONDS = 10
_DEVICE, _MEDIA = "http://www.onvif.org/ver10/device/wsdl", "http://www.onvif.org/ver10/media/wsdl"
_SCHEMA = "http://www.onvif.org/ver10/schema"
_WSS = "http://docs.oasis-open.org/wss/2004/01/oasis-200401-wss"


class LoginRefusedError(SourceError):
    pass


class Login(NamedTuple):
    username: str
    password: str


@dataclass(frozen=True)
class Profile:
    token: str
    lens: str
    """The profiles of one video source show the same view. A recorder has a source for each of its cameras."""
    size: Size | None


class OnvifClient:
    """Talks only to the host of `url`, whatever its answers name: cameras often know a stale address of their own."""

    def __init__(self, url: httpx.URL) -> None:
        """Raises `SourceError` if the camera does not answer there."""
        self.url = self._media_url = url
        # A proxy would not reach the local network, and must not see a login.
        self._http = httpx.Client(trust_env=False, verify=tls_context(fingerprint=fingerprint_to_trust(str(url))))
        self._login: Login | None = None
        self._clock_offset = timedelta()
        try:
            self._read_clock()
        except SourceError:
            self.close()
            raise

    def close(self) -> None:
        self._http.close()

    def _read_clock(self) -> None:
        """A login holds the time, and is refused unless that agrees with the camera's clock. This needs no login."""
        with contextlib.suppress(LoginRefusedError, ValueError, OverflowError):
            reply = self._call(self.url, _DEVICE, "GetSystemDateAndTime")
            parts = ("Year", "Month", "Day", "Hour", "Minute", "Second")
            year, month, day, hour, minute, second = (int(_text(reply, f"UTCDateTime//{{*}}{part}")) for part in parts)
            self._clock_offset = datetime(year, month, day, hour, minute, second, tzinfo=UTC) - datetime.now(UTC)

    def profiles(self, login: Login | None) -> list[Profile]:
        self._login = login
        reply = self._call(self.url, _DEVICE, "GetCapabilities", "<Category>Media</Category>")
        self._media_url = self._on_this_host(_text(reply, "Media/{*}XAddr"), ("http", "https"))
        return [
            Profile(element.get("token", ""), lens, _size(element))
            for element in self._call(self._media_url, _MEDIA, "GetProfiles").iterfind(".//{*}Profiles")
            if (lens := _text(element, "VideoSourceConfiguration/{*}SourceToken"))
        ]

    def stream_url(self, profile: Profile) -> str:
        request = (
            f'<StreamSetup><Stream xmlns="{_SCHEMA}">RTP-Unicast</Stream>'
            f'<Transport xmlns="{_SCHEMA}"><Protocol>RTSP</Protocol></Transport></StreamSetup>'
            f"<ProfileToken>{escape(profile.token)}</ProfileToken>"
        )
        reply = self._call(self._media_url, _MEDIA, "GetStreamUri", request)
        return str(self._on_this_host(_text(reply, "MediaUri/{*}Uri"), ("rtsp", "rtsps", "http", "https")))

    def _on_this_host(self, address: str, schemes: tuple[str, ...]) -> httpx.URL:
        with contextlib.suppress(httpx.InvalidURL):
            if (url := httpx.URL(address)).scheme in schemes:
                return url.copy_with(host=self.url.host, userinfo=b"")
        raise SourceError("it names no address for its video")

    def _call(self, url: httpx.URL, namespace: str, action: str, arguments: str = "") -> ElementTree.Element:
        envelope = (
            f'<s:Envelope xmlns:s="http://www.w3.org/2003/05/soap-envelope">{self._header()}'
            f'<s:Body><{action} xmlns="{namespace}">{arguments}</{action}></s:Body></s:Envelope>'
        )
        status, body = self._post(url, envelope, f"{namespace}/{action}")
        if status in (401, 403) or (status != 200 and (b"NotAuthorized" in body or b"FailedAuthentication" in body)):
            raise LoginRefusedError("it refuses that login" if self._login else "it needs a login")
        try:
            reply = ElementTree.fromstring(body)
        except (ElementTree.ParseError, ValueError, LookupError):
            raise SourceError(f"its answer to {action} is not ONVIF (HTTP {status})") from None
        if status != 200 or reply.find(".//{*}Fault") is not None:
            raise SourceError(f"it refuses {action} (HTTP {status}): {excerpt(_text(reply, 'Reason/{*}Text'), 100)}")
        return reply

    def _post(self, url: httpx.URL, envelope: str, action: str) -> tuple[int, bytes]:
        headers = {"Content-Type": f'application/soap+xml; charset=utf-8; action="{action}"'}
        # Some cameras want the login in the envelope, and others by HTTP Digest.
        auth = httpx.DigestAuth(*self._login) if self._login else None
        body, deadline = b"", time.monotonic() + 3 * _TIMEOUT_SECONDS
        try:
            with (
                explain_digest("it"),
                self._http.stream(
                    "POST", url, content=envelope, headers=headers, auth=auth, timeout=_TIMEOUT_SECONDS
                ) as response,
            ):
                for chunk in response.iter_bytes():
                    if len(body := body + chunk) > MAX_REPLY_BYTES or time.monotonic() > deadline:
                        raise SourceError(f"its answer is too slow, or longer than {MAX_REPLY_BYTES:,} bytes")
        except httpx.HTTPError as cause:
            raise SourceError(f"its ONVIF service cannot be reached: {cause}") from None
        return response.status_code, body

    def _header(self) -> str:
        """WS-Security's UsernameToken, which holds a digest in place of the password."""
        if self._login is None:
            return ""
        nonce = secrets.token_bytes(16)
        created = f"{datetime.now(UTC) + self._clock_offset:%Y-%m-%dT%H:%M:%SZ}"
        digest = hashlib.sha1(nonce + (created + self._login.password).encode()).digest()
        return (
            f'<s:Header><Security xmlns="{_WSS}-wssecurity-secext-1.0.xsd"><UsernameToken>'
            f"<Username>{escape(self._login.username)}</Username>"
            f'<Password Type="{_WSS}-username-token-profile-1.0#PasswordDigest">{_base64(digest)}</Password>'
            f'<Nonce EncodingType="{_WSS}-soap-message-security-1.0#Base64Binary">{_base64(nonce)}</Nonce>'
            f'<Created xmlns="{_WSS}-wssecurity-utility-1.0.xsd">{created}</Created>'
            "</UsernameToken></Security></s:Header>"
        )


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _text(element: ElementTree.Element, path: str) -> str:
    return element.findtext(f".//{{*}}{path}", "").strip()


def _size(profile: ElementTree.Element) -> Size | None:
    try:
        width, height = (
            int(_text(profile, f"VideoEncoderConfiguration/{{*}}Resolution/{{*}}{side}"))
            for side in ("Width", "Height")
        )
    except ValueError:
        return None
    return (width, height) if min(width, height) > 0 else None
