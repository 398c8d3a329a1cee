"""Adds the network's cameras to a draft, each with its login, a small stream to analyse and its largest to record."""

import contextlib
import logging
import math
from collections.abc import Callable

from sightd.core import limits
from sightd.core.errors import SourceError
from sightd.daemon.tools.init.draft import Draft
from sightd.daemon.tools.init.onvif.client import Login, LoginRefusedError, OnvifClient, Profile
from sightd.daemon.tools.init.onvif.search import Device, search

log = logging.getLogger(__name__)

AskLogin = Callable[[str], Login | None]
"""Is told which camera asks. It returns None for no login."""

# Cameras lock an account after about five wrong logins.
_LOGIN_ATTEMPTS = 3
# Enough for the networks' inputs. More only costs decoding.
_IDEAL_PIXELS = 640 * 360


def add_onvif_cameras(draft: Draft, ask_login: AskLogin) -> None:
    log.info("searching the network for cameras")
    if not (devices := search()):
        draft.notes.append("no ONVIF camera answered; switch ONVIF on in the camera, which must be on this subnet")
    for device in devices[: limits.MAX_CAMERAS]:
        try:
            with contextlib.closing(_connect(device)) as client:
                _add_device(draft, device, client, ask_login)
        except SourceError as error:
            draft.left_out.append(f"{device.name} at {device.urls[0].host}: {error}")


def _connect(device: Device) -> OnvifClient:
    errors = []
    for url in device.urls:
        try:
            return OnvifClient(url)
        except SourceError as error:
            errors.append(error)
    raise errors[0]


def _add_device(draft: Draft, device: Device, client: OnvifClient, ask_login: AskLogin) -> None:
    description = f"{device.name} at {client.url.host}"
    login, profiles = _log_in(client, description, ask_login)
    if not profiles:
        raise SourceError("it has no video profile")
    for lens in dict.fromkeys(profile.lens for profile in profiles):
        try:
            urls = _stream_urls(client, [profile for profile in profiles if profile.lens == lens])
        except SourceError as error:
            draft.left_out.append(f"{description}: {error}")
            continue
        analysed, largest = min(urls, key=_distance_from_ideal), max(urls, key=_pixels)
        keys = {"record_source": urls[largest]} if _pixels(largest) > _pixels(analysed) else {}
        keys |= {key: text for key, text in login._asdict().items() if text} if login else {}
        draft.add_camera(urls[analysed], description, keys)


def _stream_urls(client: OnvifClient, profiles: list[Profile]) -> dict[Profile, str]:
    """Raises `SourceError` only if no profile has a stream. Those that are switched off are often listed too."""
    urls, errors = {}, []
    for profile in profiles:
        try:
            urls[profile] = client.stream_url(profile)
        except SourceError as error:
            errors.append(error)
    if not urls:
        raise errors[0]
    return urls


def _log_in(client: OnvifClient, description: str, ask_login: AskLogin) -> tuple[Login | None, list[Profile]]:
    """Asks for each camera anew, since any device can answer a search and must not get another's login.

    It asks even if ONVIF is open, as the stream often is not.
    """
    attempts = 0
    while True:
        login, attempts = ask_login(description), attempts + 1
        try:
            return login, client.profiles(login)
        except LoginRefusedError as error:
            if login is None or attempts == _LOGIN_ATTEMPTS:
                raise
            log.warning("%s: %s; some cameras keep separate users for ONVIF", description, error)


def _pixels(profile: Profile) -> int:
    return math.prod(profile.size) if profile.size else 0


def _distance_from_ideal(profile: Profile) -> float:
    return abs(math.log(_pixels(profile)) - math.log(_IDEAL_PIXELS)) if profile.size else math.inf
