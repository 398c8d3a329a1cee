"""The addresses in events."""

import time
from urllib.parse import urlsplit

import pytest

from sightd.core.secret import Secret
from sightd.plugins.outputs.web.links import VALID_SECONDS, EventLinks
from sightd.plugins.outputs.web.output import WebOptions
from tests.support.events import EventScript
from tests.support.outputs.web import in_loop, serving

TOKEN = "0123456789abcdef"


def target_of(url):
    return "{0.path}?{0.query}".format(urlsplit(url))


@in_loop
async def test_a_link_opens_its_own_file_and_nothing_else():
    async with serving(token=Secret(TOKEN), public_url="https://Cams.example.org/") as site:
        stream, script = await site.listen(f"/messages?types=event&token={TOKEN}"), EventScript()
        site.show(events=[*script.arrive(0), *script.arrive(0, 2), *script.arrive(-VALID_SECONDS - 1, 3)])
        _, first, second, old = [await stream.next() for _ in range(4)]
        assert first["page_url"] == f"https://Cams.example.org/#event={first['id']}"
        assert TOKEN not in str(first)
        assert "clip_url" not in first

        signed = target_of(first["picture_url"])
        answer = await site.get(signed, Host="cams.example.org")
        assert (answer.status, answer.body[:2]) == (200, b"\xff\xd8")
        query = signed.partition("?")[2]
        for target in (
            signed.partition("?")[0],
            signed.replace(first["id"], second["id"]),
            signed.replace("picture.jpg", "clip.mp4"),
            signed.replace("signature=", "signature=1"),
            signed + "%C3%A9",
            target_of(old["picture_url"]),
            f"/messages?{query}",
        ):
            assert (await site.get(target)).status == 401, target
        assert (await site.get(signed, "POST")).status == 401


def test_a_link_outlives_a_restart_but_not_the_token_or_the_state():
    saved, event = {}, {"id": "a-1", "time": time.time()}
    url = urlsplit(EventLinks("http://pi", Secret(TOKEN), saved).fields(event, has_clip=True)["clip_url"])
    others = (TOKEN, saved), ("another", saved), (TOKEN, {})
    signature = url.query.partition("=")[2]
    verdicts = [EventLinks("", Secret(token), state).is_signed(url.path, signature) for token, state in others]
    assert (url.path, verdicts) == ("/events/a-1/clip.mp4", [True, False, False])


@in_loop
async def test_without_a_token_or_a_public_address_the_links_are_plain_and_say_when_it_is_disarmed():
    async with serving() as site:
        stream, script = await site.listen("/messages?types=event"), EventScript()
        site.show(events=script.arrive(0))
        site.outputs.arming.switch(False)
        site.show(events=script.arrive(0, 2))
        _, first, second = [await stream.next() for _ in range(3)]
        assert first["picture_url"] == f"http://127.0.0.1:{site.port}/events/{first['id']}/picture.jpg"
        assert (first.get("disarmed"), second.get("disarmed")) == (None, True)


@pytest.mark.parametrize("url", ["cams.example.org", "https://me:pw@cams", "https://cams/?token=1", "http://a b"])
def test_a_public_address_is_only_an_address(url):
    with pytest.raises(ValueError, match="public_url: expected"):
        WebOptions(public_url=url, token=Secret(TOKEN))


def test_a_public_address_needs_a_token():
    with pytest.raises(ValueError, match="set token"):
        WebOptions(public_url="https://cams.example.org")
