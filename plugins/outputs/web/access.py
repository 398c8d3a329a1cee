"""Asks for the token, and tells browsers to run and embed nothing but our own."""

import hmac
from urllib.parse import parse_qs

from starlette.datastructures import MutableHeaders
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sightd.plugins.outputs.web.options import WebOptions

_HEADERS = {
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


def refuse(status: int, reason: str) -> Response:
    return JSONResponse({"error": reason.encode(errors="replace").decode()}, status, _HEADERS)


class Access:
    def __init__(self, app: ASGIApp, options: WebOptions, form: str) -> None:
        self._app, self._form = app, form
        self._proof = _proof_of(options.token.reveal()) if options.token else None
        # A browser shares a host's cookies among its ports.
        self._cookie = f"sightd-{options.port}"

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        answer = await self._own_answer(Request(scope, receive)) if self._proof else None
        await (answer or self._app)(scope, receive, send_with_headers)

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
        proof = request.cookies.get(self._cookie, "") if token is None else _proof_of(token)
        if self._accepts(proof) or path in _NEEDED_BY_FORM:
            return None
        response = HTMLResponse(self._form, 401) if path == "/" else refuse(401, "the token is missing or wrong")
        response.headers["www-authenticate"] = "Bearer"
        return response

    def _sign_in(self, request: Request, token: str) -> Response:
        if not self._accepts(proof := _proof_of(token)):
            return HTMLResponse(self._form.replace(" hidden", ""), 401, {"www-authenticate": "Bearer"})
        response = RedirectResponse("./", 303)
        is_secure = request.headers.get("x-forwarded-proto") == "https"
        # With no path, it holds for the folder that the browser sees, which a proxy may have moved.
        response.set_cookie(self._cookie, proof, _COOKIE_SECONDS, path=None, secure=is_secure, httponly=True)
        return response

    def _accepts(self, proof: str) -> bool:
        return self._proof is not None and hmac.compare_digest(proof.encode(), self._proof.encode())


def _proof_of(token: str) -> str:
    """What the cookie holds. It has one length, and does not give the token away."""
    return hmac.digest(token.encode(errors="replace"), b"sightd web", "sha256").hex()
