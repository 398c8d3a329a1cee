"""Posts an event. Failures are put in sightd's own words, since a server's or httpx's may hold the URL or the token."""

import asyncio
import contextlib
import email.utils
import logging
import os
import socket
import ssl
import time
from importlib.metadata import version
from typing import Any
from urllib.parse import quote, urljoin

import httpx

from sightd.core.messages import Message, to_json
from sightd.plugins.delivery import DeliveryError
from sightd.plugins.outputs.webhook.options import WebhookOptions, origin_of, parse_url

MAX_RETRY_AFTER_SECONDS = 60.0
MAX_BODY_BYTES = 64 << 10
_BODY_SECONDS = 0.1

# It logs each request's whole URL at the level INFO, which a plugin may have switched on for all loggers.
logging.getLogger("httpx").setLevel(logging.WARNING)


class WebhookClient:
    def __init__(self, options: WebhookOptions) -> None:
        self._url, self._timeout = parse_url(options.url.reveal()), options.timeout
        self.origin = origin_of(self._url)
        self._tls = ssl.create_default_context(cafile=options.ca_file)
        self._headers = httpx.Headers({"Content-Type": "application/json", "User-Agent": f"sightd/{version('sightd')}"})
        self._headers.update({name: value.strip() for name, value in options.headers.items()})
        if options.token:
            self._headers["Authorization"] = f"Bearer {options.token.reveal()}"

    async def post(self, event: Message) -> None:
        """Raises `DeliveryError` unless the server has taken it."""
        # A client for each attempt keeps no cookies and no stale connection. `trust_env` would bring in proxies.
        client = httpx.AsyncClient(headers=self._headers, verify=self._tls, timeout=None, trust_env=False)
        client.event_hooks["response"] = [self._check_status]
        headers = {"Idempotency-Key": _idempotency_key(event), "Connection": "close"}
        cleanup = contextlib.AsyncExitStack()

        async def trace(step: str, details: dict[str, Any]) -> None:
            # httpx leaves the socket open if the deadline comes during the TLS handshake.
            if step == "connection.connect_tcp.complete":
                cleanup.push_async_callback(details["return_value"].aclose)

        request = client.stream("POST", self._url, content=to_json(event), headers=headers, extensions={"trace": trace})
        try:
            # httpx's own timeouts start anew with each byte, so a trickle would never meet them.
            async with cleanup, client, asyncio.timeout(self._timeout) as deadline, request as response:
                deadline.reschedule(None)
                # The status has decided. The body is read only so that the server sees no reset.
                with contextlib.suppress(TimeoutError, httpx.HTTPError):
                    await asyncio.wait_for(anext(response.aiter_raw(MAX_BODY_BYTES), None), _BODY_SECONDS)
        except TimeoutError:
            raise DeliveryError(f"{self.origin}: no answer in {self._timeout:g} s") from None
        except (httpx.HTTPError, OSError) as error:
            raise DeliveryError(f"{self.origin}: {_explain(error)}") from None

    async def _check_status(self, response: httpx.Response) -> None:
        if response.is_success:
            return
        status = response.status_code
        reason = f"{self.origin}: it answered {status} {httpx.codes.get_reason_phrase(status)}".rstrip()
        if status in (408, 429) or status >= 500:
            retry_after = _parse_retry_after(response.headers.get("Retry-After", ""))
            raise DeliveryError(reason, retry_after=retry_after, suspect=status == 500)
        if response.is_redirect:
            place = self._describe_location(response.headers.get("Location", ""))
            reason += f", pointing to {place}; redirects are not followed"
        raise DeliveryError(reason, permanent=True)

    def _describe_location(self, location: str) -> str:
        try:
            origin = origin_of(parse_url(urljoin(self.origin, location.partition("#")[0].partition("?")[0])))
        except ValueError:
            return "an address that is not understood"
        return "another path on the same server" if origin == self.origin else origin


def _idempotency_key(event: Message) -> str:
    # An event has any number of updates, but no two in one frame.
    frame = f"-{event['frame']}" if event["phase"] == "update" else ""
    return quote(f"{event['id']}-{event['phase']}{frame}")


def _explain(error: BaseException | None) -> str:
    """Follows the chain of causes down to the system's own error."""
    match error:
        case None:
            return "it closed the connection, or its answer is not HTTP or has too many headers"
        case ssl.SSLCertVerificationError():
            return f"its certificate is not trusted ({error.verify_message}); for a private one, set ca_file"
        case ssl.SSLError():
            return f"TLS failed ({error.reason}); does it speak https on this port?"
        case socket.gaierror():
            return str(error.strerror)
        case OSError(errno=int(number)):
            return os.strerror(number)
        case BaseExceptionGroup():
            return _explain(error.exceptions[-1])
    return _explain(error.__cause__ or error.__context__)


def _parse_retry_after(text: str) -> float:
    try:
        seconds = float(text) if text.isdecimal() else email.utils.parsedate_to_datetime(text).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0.0
    return min(seconds, MAX_RETRY_AFTER_SECONDS)
