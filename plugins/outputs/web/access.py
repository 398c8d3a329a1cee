"""Asks for the token, and tells browsers to run and embed nothing but our own."""

import hmac
from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sightd.core.messages import to_json
from sightd.core.secret import Secret
from sightd.plugins.outputs.common.http.guesses import GuessLimit

SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    # With none at all, the form's own Origin would be "null".
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_NEEDED_BY_FORM = ("/page/style.css", "/page/icon.svg")
_COOKIE_SECONDS = 365 * 86_400


def error_response(status: int, reason: str) -> Response:
    return Response(to_json({"error": reason}), status, media_type="application/json")


class RequireToken:
    def __init__(self, app: ASGIApp, token: Secret, port: int, form: str) -> None:
        self._app, self._form, self._digest = app, form, _digest_of(token.reveal())
        # A browser shares a host's cookies among its ports.
        self._cookie = f"sightd-{port}"
        self._guesses = GuessLimit("web", "token")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._own_answer(Request(scope, receive))
        except HTTPException as error:
            answer = error_response(error.status_code, error.detail)
            answer.headers.update(error.headers or {})
        await (answer or self._app)(scope, receive, send)

    async def _own_answer(self, request: Request) -> Response | None:
        path, token = request.scope["path"], request.query_params.get("token")
        if path == "/" and request.method == "POST":
            form = parse_qs((await request.body()).decode(errors="replace"))
            return self._sign_in(request, form.get("token", [""])[0])
        if path == "/" and token is not None:
            return self._sign_in(request, token)
        scheme, _, bearer = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer":
            token = bearer.strip().encode("latin-1").decode(errors="replace")
        digest = request.cookies.get(self._cookie, "") if token is None else _digest_of(token)
        if path in _NEEDED_BY_FORM or self._accepts(request, digest):
            return None
        reason = "the token is missing or wrong"
        response = HTMLResponse(self._form, 401) if path == "/" else error_response(401, reason)
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _sign_in(self, request: Request, token: str) -> Response:
        if not self._accepts(request, digest := _digest_of(token)):
            return HTMLResponse(self._form.replace(" hidden", ""), 401, {"www-authenticate": "Bearer"})
        response = RedirectResponse("./", 303)
        is_secure = request.headers.get("x-forwarded-proto") == "https"
        # With no path, it holds for the folder that the browser sees, which a proxy may have moved.
        response.set_cookie(self._cookie, digest, _COOKIE_SECONDS, path=None, secure=is_secure, httponly=True)
        return response

    def _accepts(self, request: Request, digest: str) -> bool:
        return self._guesses.matches(request, digest.encode(), self._digest.encode())


def _digest_of(token: str) -> str:
    """What the cookie holds. It has one length, and does not give the token away."""
    return hmac.digest(token.encode(errors="replace"), b"sightd web", "sha256").hex()
