"""Decides who may view and who may change, and tells browsers to run and embed nothing but our own."""

from urllib.parse import parse_qs

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from sightd.core.messages import to_json
from sightd.plugins.outputs.web.links import EventLinks
from sightd.plugins.outputs.web.sessions import Sessions

SECURITY_HEADERS = {
    "content-security-policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "media-src 'self'; connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "x-content-type-options": "nosniff",
    "cross-origin-resource-policy": "same-origin",
    # With none at all, the form's own Origin would be "null".
    "referrer-policy": "same-origin",
    "cache-control": "no-store",
}
_NEEDED_BY_FORM = ("/page/style.css", "/page/icon.svg", "/page/sign-in.js", "/page/token.js")
_CHALLENGE = {"www-authenticate": "Bearer"}


def error_response(status: int, reason: str) -> Response:
    return Response(to_json({"error": reason}), status, media_type="application/json")


class Guard:
    """Any method but GET and HEAD counts as a change, so that no route can forget to ask for the sign-in."""

    def __init__(self, app: ASGIApp, sessions: Sessions, links: EventLinks, form: str) -> None:
        self._app, self._sessions, self._links, self._form = app, sessions, links, form

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            answer = await self._own_answer(Request(scope, receive))
        except HTTPException as error:
            answer = error_response(error.status_code, error.detail)
            answer.headers.update(error.headers or {})
        await (answer or self._app)(scope, receive, send)

    async def _own_answer(self, request: Request) -> Response | None:
        path = request.scope["path"]
        if path == "/" and request.method == "POST":
            form = parse_qs((await request.body()).decode(errors="replace"))
            return self._sign_in(request, form.get("token", [""])[0])
        if path == "/" and "token" in request.query_params:
            return self._sign_in(request, request.query_params["token"])
        if request.method not in ("GET", "HEAD"):
            self._check_change(request)
        elif not self._may_view(request):
            if path == "/":
                return HTMLResponse(self._form, 401, _CHALLENGE)
            raise HTTPException(401, "the token is missing or wrong", _CHALLENGE)
        return None

    def _may_view(self, request: Request) -> bool:
        is_open = self._sessions.is_viewing_open or request.scope["path"] in _NEEDED_BY_FORM
        is_signed = self._links.is_signed(request.scope["path"], request.query_params.get("signature", ""))
        return is_open or is_signed or self._sessions.is_signed_in(request)

    def _check_change(self, request: Request) -> None:
        if not self._sessions.is_signed_in(request):
            raise HTTPException(401, "a change needs a sign-in", _CHALLENGE)
        # A browser sends this type to another origin only with that origin's consent, which is never given. That
        # also stops the pages which pass the check of Origin, such as those on another port of an allowed host.
        if request.headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json":
            raise HTTPException(415, "a change is sent as application/json")

    def _sign_in(self, request: Request, token: str) -> Response:
        response = RedirectResponse("./", 303)
        if self._sessions.sign_in(request, token, response):
            return response
        return HTMLResponse(self._form.replace(" hidden", ""), 401, _CHALLENGE)
