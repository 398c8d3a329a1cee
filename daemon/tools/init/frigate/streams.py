"""Finds the streams that Frigate detects in and records, and takes their logins out of the URLs."""

import os
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import quote, unquote

from sightd.daemon.tools.init.frigate.settings import Setting

PLACEHOLDER = re.compile(r"\{(FRIGATE_\w+)\}")
# Frigate escapes the password itself, so it may hold any character and runs to the last "@".
# But "host:80/path?password=a@b" starts with no login.
_LOGIN = re.compile(r"(?P<scheme>\w+://)(?P<username>[^\s:/@]+):(?!\d+/[^@]*=)(?P<password>\S*)@(?P<rest>.*)")
_RESTREAM = re.compile(r"rtsp://(?:[^/]*@)?(?:127\.0\.0\.1|localhost):8554/([^?]+)")
_DIRECT_STREAM = re.compile(r"(?:ffmpeg:)?((?:rtsp[sx]?|rtmps?|https?)://[^#]+)")
_CHANGES_PICTURE = re.compile("#(rotate|raw)=")
_HOST = re.compile(r"^\w+://(\[.*?]|[^:/?]*)")

_Login = Mapping[str, str | dict[str, str]]


class Variables:
    """Fills Frigate's {FRIGATE_...} placeholders."""

    def __init__(self, root: Setting) -> None:
        written = root["environment_vars"].children()
        self._written: Mapping[str, str] = {
            name: setting.value(str, "") for name, setting in written.items() if name.startswith("FRIGATE_")
        }

    def fill(self, text: str) -> str:
        """A variable that is not set stays as it is."""
        return PLACEHOLDER.sub(lambda found: {**os.environ, **self._written}.get(found[1], found[0]), text)

    def secret(self, text: str) -> str | dict[str, str]:
        """What Frigate takes from the environment stays there."""
        found = PLACEHOLDER.fullmatch(text)
        return {"env": found[1]} if found and found[1] not in self._written else self.fill(text)


def camera_streams(camera: Setting, root: Setting, variables: Variables) -> tuple[str, dict[str, Any]]:
    """Returns the address to analyse, and the keys of its login and of any `record_source`."""
    inputs = camera["ffmpeg"]["inputs"].as_list()
    # A lone input has every role.
    chosen = [stream for stream in inputs if len(inputs) == 1 or "detect" in stream["roles"].texts()]
    if not chosen or not (path := chosen[0]["path"].value(str)):
        raise camera.error('expected an input with a path and the role "detect"')
    address, login = _split_login(path, root, variables)
    keys: dict[str, Any] = dict(login)
    for stream in inputs:
        if stream is chosen[0]:
            continue
        if "record" not in stream["roles"].texts() or "record_source" in keys:
            stream["path"].leave_out("only the streams for detection and recording are read")
        elif recorded := _record_source(stream["path"].value(str, ""), address, login, root, variables):
            keys["record_source"] = recorded
        else:
            stream["path"].leave_out('it has a variable in it; write it out as "record_source"')
    return address, keys


def _record_source(path: str, analysed: str, its_login: _Login, root: Setting, variables: Variables) -> str | None:
    """A stream on the analysed one's host shares its login. Any other login has to be in the URL."""
    address, login = _split_login(path, root, variables)
    if login and (login != its_login or _HOST.findall(address) != _HOST.findall(analysed)):
        if not all(isinstance(text, str) and not PLACEHOLDER.search(text) for text in login.values()):
            return None
        address = address.replace("://", f"://{':'.join(quote(str(text), '') for text in login.values())}@", 1)
    return None if PLACEHOLDER.search(address) else address


def _split_login(path: str, root: Setting, variables: Variables) -> tuple[str, _Login]:
    behind = _stream_behind_restream(path, root)
    address = behind or path
    if PLACEHOLDER.fullmatch(address):
        address = variables.fill(address)
    # An RTMP source takes its login only in the URL.
    if address.startswith("rtmp") or not (parts := _LOGIN.fullmatch(address)):
        return variables.fill(address), {}
    # go2rtc, unlike Frigate, takes a login that is escaped already.
    login = {key: unquote(parts[key]) if behind else parts[key] for key in ("username", "password") if parts[key]}
    return variables.fill(parts["scheme"] + parts["rest"]), {key: variables.secret(text) for key, text in login.items()}


def is_restream(address: str) -> bool:
    return bool(_RESTREAM.match(address))


def _stream_behind_restream(path: str, root: Setting) -> str | None:
    """The camera's own URL, since go2rtc ends with Frigate. The zones would not fit it if go2rtc alters its view."""
    if not (restream := _RESTREAM.match(path)):
        return None
    for source in root["go2rtc"]["streams"][restream[1]].texts():
        if _CHANGES_PICTURE.search(source):
            return None
        if direct := _DIRECT_STREAM.match(source):
            # go2rtc's name for RTSP over TLS with no check of the certificate.
            return direct[1].replace("rtspx://", "rtsps://")
    return None
