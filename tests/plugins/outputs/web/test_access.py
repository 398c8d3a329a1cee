import asyncio
import ssl
from types import SimpleNamespace
from urllib.parse import urlencode

import httpx
import pytest
from starlette.exceptions import HTTPException

from sightd.core.errors import ConfigError, SightdError
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins.outputs.common.http import guesses
from tests.support.certificates import certificate
from tests.support.daemon import write_config
from tests.support.outputs.runtime import plugin
from tests.support.outputs.web import in_loop, serving

TOKEN = "open +sésame"
ADDRESSES = [
    "/",
    "/healthz",
    "/metrics",
    "/messages",
    "/picture.jpg?camera=door",
    "/page/live",
    "/page/settings",
    "/page/settings.yaml",
    "/events",
    "/page/visitors",
    "/page/events/1.jpg",
]


@in_loop
async def test_with_a_token_nothing_is_open_but_the_form():
    async with serving(token=Secret(TOKEN)) as site:
        for address in ADDRESSES:
            for headers in ({}, {"Authorization": "Bearer é"}, {"Cookie": f"sightd-{site.port}=é"}):
                assert (await site.get(address, **headers)).status == 401
        assert b"<form" in (await site.get("/")).body
        assert (await site.get("/page/style.css")).status == 200
        assert (await site.get("/healthz", Authorization=f"bearer {TOKEN}".encode())).status == 200
        assert (await site.get(f"/healthz?{urlencode({'token': TOKEN})}")).status == 200


@pytest.mark.parametrize("by_form", [False, True])
@in_loop
async def test_signing_in_gives_a_cookie_that_is_not_the_token(by_form):
    async def sign_in(token):
        query = urlencode({"token": token})
        return await (site.get("/", "POST", query) if by_form else site.get(f"/?{query}"))

    async with serving(token=Secret(TOKEN)) as site:
        wrong, right = await sign_in(TOKEN[:-1]), await sign_in(TOKEN)
        assert (wrong.status, wrong.headers["set-cookie"], b" hidden" in wrong.body) == (401, None, False)
        assert (right.status, right.headers["location"]) == (303, "./")
        cookie, *attributes = right.headers["set-cookie"].split("; ")
        assert {"HttpOnly", "SameSite=lax"} <= set(attributes)
        assert "open" not in cookie
        assert (await site.get("/metrics", Cookie=cookie)).status == 200


@in_loop
async def test_every_answer_carries_the_policy_and_only_the_pages_files_are_served():
    async with serving() as site:
        for address in ("/", "/page/main.js", "/page/../output.py", "/page/..%2Foutput.py", "/page/..", "/metrics/"):
            answer = await site.get(address)
            assert answer.status == (200 if address in ("/", "/page/main.js") else 404)
            assert "default-src 'none'" in answer.headers["content-security-policy"]
            assert answer.headers["x-content-type-options"] == "nosniff"


def test_the_configuration_needs_nothing_on_loopback_and_a_token_elsewhere(tmp_path, toy_model, caplog):
    def read(web):
        write_config(tmp_path, toy_model, {"door": {"source": "demo:photos"}}, outputs={"web": web})
        return resolve_config(tmp_path / "sightd.yaml").config.outputs[0].options

    assert read(None).url == "http://127.0.0.1:8480"
    assert read({"token": "abc"}).token != read({"host": "0.0.0.0", "token": TOKEN}).token
    assert not caplog.text
    assert read({"host": "0.0.0.0", "token": "abc"}).token.reveal() == "abc"
    assert "other machines can guess the token" in caplog.text
    with pytest.raises(ConfigError, match=r"outputs\.web\.host: .*set token"):
        read({"host": "0.0.0.0"})


@in_loop
async def test_guesses_in_any_form_are_slowed_and_logged_but_an_old_token_locks_nobody_out(monkeypatch, caplog):
    clock = SimpleNamespace(monotonic=lambda: 100)
    monkeypatch.setattr(guesses, "time", clock)
    right = f"/healthz?{urlencode({'token': TOKEN})}"
    async with serving(token=Secret(TOKEN)) as site:
        for _ in range(12):
            assert (await site.get("/healthz?token=old")).status == 401
        assert (await site.get(right)).status == 200
        for guess in range(3):
            assert (await site.get("/", "POST", f"token=form{guess}")).status == 401
            assert (await site.get("/metrics", Authorization=f"Bearer header{guess}")).status == 401
            assert (await site.get("/metrics", Cookie=f"sightd-{site.port}=cookie{guess}")).status == 401
        refusal = await site.get(right)
        assert (refusal.status, refusal.headers["retry-after"]) == (429, "6")
        clock.monotonic = lambda: 106
        assert (await site.get(right)).status == 200
    assert caplog.messages == ['the output "web" got a wrong token from 127.0.0.1']


def test_each_address_has_its_own_guesses_until_there_are_too_many_addresses(monkeypatch):
    def offer(address, token):
        return limit.matches(SimpleNamespace(client=SimpleNamespace(host=address)), token.encode(), b"right")

    monkeypatch.setattr(guesses, "MAX_ADDRESSES", 2)
    monkeypatch.setattr(guesses, "SECONDS_PER_GUESS", 3600)
    limit = guesses.GuessLimit("web", "token")
    assert not any(offer("first", str(guess)) for guess in range(10))
    assert (offer("second", "right"), offer("second", "wrong")) == (True, False)
    assert not any(offer(f"other{guess}", str(guess)) for guess in range(10))
    for address in ("first", "one more"):
        with pytest.raises(HTTPException, match="too many wrong tokens"):
            offer(address, "right")
    assert offer("second", "right")


async def cookie_from(site, link):
    answer = await site.get("/" + link.split("/", 3)[3])
    return answer.headers["set-cookie"].partition(";")[0]


@in_loop
async def test_a_change_needs_a_sign_in_on_loopback_too_and_no_other_site_can_make_one(caplog):
    async def disarm(body='{"on": false}', **headers):
        return (await site.get("/page/armed", "POST", body, **{"Content_Type": "application/json"} | headers)).status

    caplog.set_level("INFO")
    async with serving(allowed_hosts=("cams.example",)) as site:
        (link,) = site.outputs.sign_in_links()
        cookie = await cookie_from(site, link)
        assert [await disarm(), await disarm(Authorization="Bearer "), await disarm(Cookie=f"{cookie}0")] == [401] * 3
        assert (await site.get("/any/route", "DELETE")).status == 401
        assert await disarm(Cookie=cookie, Origin="http://127.0.0.1:1") == 403
        assert await disarm(Cookie=cookie, Origin="http://cams.example:1", Content_Type="text/plain") == 415
        assert [await disarm(body, Cookie=cookie) for body in ("", "[]", '{"on": "no"}')] == [400] * 3
        assert site.daemon.armed
        assert (await disarm(Cookie=cookie), site.daemon.armed) == (200, False)
        assert "the page at 127.0.0.1 disarmed sightd" in caplog.messages
        await site.outputs.change_to([plugin("web", port=site.port, fps=1)])
        assert site.outputs.sign_in_links() == [link]


@in_loop
async def test_signing_out_ends_that_browsers_streams_and_its_cookie_but_no_others():
    async with serving(token=Secret(TOKEN)) as site:
        (link,) = site.outputs.sign_in_links()
        leaving, staying = await cookie_from(site, link), await cookie_from(site, f"{link}+%0A")
        ended, going_on = [await site.listen("/messages", f"Cookie: {cookie}\r\n") for cookie in (leaving, staying)]
        answer = await site.get("/sign-out", "POST", "{}", Cookie=leaving, Content_Type="application/json")
        assert "Max-Age=0" in answer.headers["set-cookie"]
        await ended.reader.read()
        site.show()
        assert [(await going_on.next())["type"] for _ in range(2)] == ["hello", "detections"]
        assert [(await site.get("/metrics", Cookie=cookie)).status for cookie in (leaving, staying)] == [401, 200]


@in_loop
async def test_with_a_certificate_it_speaks_tls_and_names_a_bad_file(tmp_path):
    issued = certificate(tmp_path)
    async with serving(cert_file=issued.key_and_chain) as site:
        trust = ssl.create_default_context(cafile=issued.ca_file)
        answer = await asyncio.to_thread(httpx.get, *site.outputs.sign_in_links(), verify=trust)
        assert (answer.url.scheme, answer.status_code, "Secure" in answer.headers["set-cookie"]) == ("https", 303, True)
    for files, reason in (
        ({"cert_file": issued.ca_file}, "with its own key"),
        ({"cert_file": issued.key_and_chain, "key_file": tmp_path / "gone"}, "cannot read .*gone"),
    ):
        with pytest.raises(SightdError, match=reason):
            async with serving(**files):
                pass
