"""The token, and the cookies of the browsers that have signed in with it."""

import hmac
import secrets
from collections.abc import MutableMapping
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from sightd.core.secret import Secret
from sightd.plugins.outputs.common.http.guesses import GuessLimit

MAX_SIGN_OUTS = 1000
_COOKIE_SECONDS = 365 * 86_400


class Sessions:
    """A cookie is a random id, signed with the token. So only the ids that have signed out need to be kept."""

    def __init__(self, token: Secret | None, port: int, saved: MutableMapping[str, Any]) -> None:
        self.is_viewing_open = token is None
        self.token = token or Secret(saved.setdefault("token", secrets.token_hex(16)))
        self._saved, self._guesses = saved, GuessLimit("web", "token")
        # A browser shares a host's cookies among its ports.
        self._cookie = f"sightd-{port}"

    def id_of(self, request: Request) -> str:
        """The id that its cookie claims, which is empty without one."""
        return request.cookies.get(self._cookie, "").partition(".")[0]

    def is_signed_in(self, request: Request) -> bool:
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            return self._is_token(request, bearer.encode("latin-1").decode(errors="replace"))
        if "token" in request.query_params:
            return self._is_token(request, request.query_params["token"])
        session, cookie = self.id_of(request), request.cookies.get(self._cookie, "")
        is_genuine = self._guesses.matches(request, cookie.encode(), self._signed(session).encode())
        return is_genuine and session not in self._saved.get("signed out", ())

    def sign_in(self, request: Request, token: str, response: Response) -> bool:
        """Puts the cookie in `response` if the token is right."""
        if not self._is_token(request, token):
            return False
        # A browser that signs in again keeps its id, so that signing out ends its older streams too.
        session = self.id_of(request)
        cookie = self._signed(session)
        if request.cookies.get(self._cookie) != cookie or session in self._saved.get("signed out", ()):
            cookie = self._signed(secrets.token_hex(12))
        is_secure = "https" in (request.scope["scheme"], request.headers.get("x-forwarded-proto"))
        # With no path, it holds for the folder that the browser sees, which a proxy may have moved.
        response.set_cookie(self._cookie, cookie, _COOKIE_SECONDS, path=None, secure=is_secure, httponly=True)
        return True

    def sign_out(self, request: Request, response: Response) -> None:
        """The request must be for the folder in which the cookie was set."""
        self._saved["signed out"] = [*self._saved.get("signed out", ()), self.id_of(request)[:64]][-MAX_SIGN_OUTS:]
        response.set_cookie(self._cookie, "", 0, path=None, httponly=True)

    def _is_token(self, request: Request, offered: str) -> bool:
        return self._guesses.matches(request, _digest(offered, "token"), _digest(self.token.reveal(), "token"))

    def _signed(self, session: str) -> str:
        return f"{session}.{_digest(self.token.reveal(), f'session {session}').hex()}"


def _digest(token: str, purpose: str) -> bytes:
    """It has one length, and does not give the token away. A pasted token often has spaces round it."""
    return hmac.digest(token.strip().encode(errors="replace"), purpose.encode(errors="replace"), "sha256")
