"""The addresses that events carry. They go to phones and push services, so they are signed and hold no token."""

import base64
import hmac
import re
import secrets
import time
from collections.abc import MutableMapping
from typing import Any

from sightd.core.messages import Message
from sightd.core.secret import Secret

VALID_SECONDS = 7 * 86_400


class EventLinks:
    def __init__(self, base: str, token: Secret | None, saved: MutableMapping[str, Any]) -> None:
        self._base, self._key = base, b""
        if token:
            # With the random part, a link is no help in guessing a short token. A new token still ends all links.
            salt = saved.setdefault("link salt", secrets.token_hex(16))
            self._key = hmac.digest(salt.encode(), token.reveal().encode(), "sha256")

    def fields(self, event: Message, *, has_clip: bool) -> Message:
        files = {"picture_url": "picture.jpg"} | ({"clip_url": "clip.mp4"} if has_clip else {})
        expires = str(int(event["time"]) + VALID_SECONDS)
        links = {field: self._link(f"/events/{event['id']}/{name}", expires) for field, name in files.items()}
        return links | {"page_url": f"{self._base}/#event={event['id']}"}

    def is_signed(self, path: str, signature: str) -> bool:
        match = re.fullmatch(r"([0-9]{1,12})\.[\w-]+", signature, re.ASCII)
        if not (self._key and match and time.time() < int(match[1])):
            return False
        return hmac.compare_digest(signature, self._sign(path, match[1]))

    def _link(self, path: str, expires: str) -> str:
        return self._base + path + (f"?signature={self._sign(path, expires)}" if self._key else "")

    def _sign(self, path: str, expires: str) -> str:
        digest = hmac.digest(self._key, f"{expires} {path}".encode(errors="replace"), "sha256")
        return f"{expires}.{base64.urlsafe_b64encode(digest[:18]).decode()}"
