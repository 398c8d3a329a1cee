"""Posts an event and judges the outcome, in sightd's own words: a server's may repeat the URL or the token."""

import email.utils
import functools
import http.client
import re
import ssl
import time
from dataclasses import dataclass
from importlib.metadata import version
from urllib.parse import urljoin

from sightd.core.errors import SightdError
from sightd.plugins.outputs.webhook.address import Address
from sightd.plugins.outputs.webhook.exchange import MAX_ANSWER_BYTES, post
from sightd.plugins.outputs.webhook.options import WebhookOptions, trusting

MAX_RETRY_AFTER_SECONDS = 60.0


@dataclass(frozen=True)
class Failure:
    reason: str
    is_final: bool = False
    retry_after: float = 0.0


class Endpoint:
    def __init__(self, options: WebhookOptions) -> None:
        self.options = options
        self.address = Address(options.url.reveal())

    def send(self, key: str, body: bytes) -> Failure | None:
        """Blocks. None means that the server has taken it."""
        try:
            headers = self._headers | {"Idempotency-Key": key}
            status, answer = post(self.address, self._tls, headers, body, self.options.timeout)
        except (OSError, ValueError, http.client.HTTPException, SightdError) as cause:
            return Failure(self._explain(cause))
        if status < 300:
            return None
        reason = f"it answered {status} {http.client.responses.get(status, '')}".rstrip()
        if status in (408, 429) or status >= 500:
            return Failure(reason, retry_after=_seconds_in(answer.get("Retry-After", "")))
        if status < 400:
            reason += f", pointing to {self._where(str(answer.get('Location', '')))}; redirects are not followed"
        return Failure(reason, is_final=True)

    @functools.cached_property
    def _tls(self) -> ssl.SSLContext | None:
        return trusting(self.options.ca_file) if self.address.scheme == "https" else None

    @functools.cached_property
    def _headers(self) -> dict[str, str]:
        usual = {"Content-Type": "application/json", "User-Agent": f"sightd/{version('sightd')}"}
        given = set(map(str.lower, self.options.headers))
        headers = {name: value for name, value in usual.items() if name.lower() not in given} | self.options.headers
        for scheme, secret in (("Bearer", self.options.token), ("Basic", self.address.login)):
            if secret:
                headers["Authorization"] = f"{scheme} {secret.reveal()}"
        return {"Host": self.address.authority, "Connection": "close"} | headers

    def _where(self, location: str) -> str:
        try:
            place = str(Address(urljoin(str(self.address), re.split("[?#]", location)[0])))
        except ValueError:
            return "an address that is not understood"
        return "another path on the same server" if place == str(self.address) else place

    def _explain(self, cause: Exception) -> str:
        match cause:
            case TimeoutError():
                return f"no answer in {self.options.timeout:g} s"
            case ssl.SSLCertVerificationError():
                return f"its certificate is not trusted ({cause.verify_message}); for a private one, set ca_file"
            case ssl.SSLError():
                return f"TLS failed ({cause.reason}); does it speak https on this port?"
            case OSError():
                return cause.strerror or "it closed the connection with no answer"
            case SightdError():
                return str(cause)
            case http.client.LineTooLong():
                return f"its answer's headers are longer than the limit of {MAX_ANSWER_BYTES:,} bytes"
        return "its answer is not HTTP"


def _seconds_in(retry_after: object) -> float:
    text = str(retry_after).strip()
    try:
        seconds = float(text) if text.isdecimal() else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
    return min(max(seconds, 0.0), MAX_RETRY_AFTER_SECONDS)
