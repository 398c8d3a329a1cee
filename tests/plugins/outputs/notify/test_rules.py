"""Who gets an alert, when, and what it says."""

import io
import random
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace
from unittest.mock import AsyncMock
from zoneinfo import ZoneInfo

import numpy as np
import pytest
from PIL import Image

from sightd.core.secret import Secret
from sightd.imaging.jpeg import Picture
from sightd.plugins.outputs.notify.groups import Grouper
from sightd.plugins.outputs.notify.options import NotifyOptions
from sightd.plugins.outputs.notify.pictures import close_up
from sightd.plugins.outputs.notify.problems import ProblemWatch
from sightd.plugins.outputs.notify.schedule import Period
from sightd.plugins.outputs.notify.sender import Sender
from sightd.plugins.outputs.notify.text import DEFAULT_TEXT, body_of, describe_visitors
from tests.support.events import EventScript
from tests.support.outputs.runtime import plugin, running_outputs
from tests.support.outputs.web import in_loop
from tests.support.servers import jpeg

BERLIN = ZoneInfo("Europe/Berlin")
EVENING = datetime(2026, 3, 27, 18, 4, tzinfo=BERLIN).timestamp()


@pytest.fixture(autouse=True)
def _in_berlin():
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("TZ", BERLIN.key)
        time.tzset()
        yield
    time.tzset()


def event(track=1, label="person", camera="door", kind="visit", **place):
    return {
        "id": f"{track}{kind}",
        "track": track,
        "label": label,
        "camera": camera,
        "kind": kind,
        "time": EVENING,
    } | place


def alerts(*timed, cooldown=0, per_event=False):
    grouper = Grouper()
    groups = (grouper.add(content, now, cooldown=cooldown, per_event=per_event) for now, content in timed)
    found = {group.id: group for group in groups if group}
    return [describe_visitors("{who} ({place})", group.events) for group in found.values()]


PORCH, GATE = event(kind="zone", zone="porch"), event(kind="line", line="gate")


@pytest.mark.parametrize(
    ("timed", "options", "expected"),
    [
        ([(0, event()), (0.2, PORCH), (20, GATE)], {}, ["Person (porch)"]),
        ([(0, event()), (2, PORCH), (20, GATE)], {"per_event": True}, ["Person", "Person (porch)", "Person (gate)"]),
        (
            [(0, event()), (0.5, event(2)), (0.9, event(3, "dog")), (3, event(4)), (5, event(5))],
            {},
            ["2 people and dog"],
        ),
        ([(0, event()), (4, event(2))], {}, ["Person", "Person"]),
        ([(0, event()), (0, event(camera="yard"))], {}, ["Person", "Person"]),
        ([(0, event(1, "car")), (2, event(2))], {"cooldown": 60}, ["Car", "Person"]),
        ([(0, event()), (59, event(2)), (61, event(3))], {"cooldown": 60}, ["Person", "Person"]),
        ([(0, event(1, "dog")), (9, event())], {}, ["Dog", "Person"]),
        ([(0, event(1, "dog")), (0.5, event())], {}, ["Person"]),
        ([(0, event(1, "car")), (9, event(1, "truck"))], {}, ["Car"]),
        ([(2 * number, event(number)) for number in range(11)], {}, ["Person"] * 3),
    ],
)
def test_a_visitor_and_a_group_each_give_one_alert(timed, options, expected):
    assert alerts(*timed, **options) == expected


@pytest.mark.parametrize(
    ("before", "after", "labels", "count"),
    [("car", "truck", None, 0), ("dog", "person", None, 1), ("car", "truck", ("truck",), 1)],
)
@in_loop
async def test_a_new_label_of_one_who_came_while_disarmed_alerts_only_if_it_matters(
    before, after, labels, count, monkeypatch
):
    monkeypatch.setattr(Sender, "start", AsyncMock())
    daemon, script = SimpleNamespace(armed=False, options_of=lambda _: None), EventScript()
    output = plugin("notify", urls=(Secret("json://127.0.0.1/"),), labels=labels)
    async with running_outputs(output, daemon=daemon, close_seconds=0.01) as outputs:
        outputs.publish(*script.arrive(0, label=before))
        daemon.armed = True
        outputs.publish(*script.relabel(3600, after))
        assert outputs.stats()["notify"].queued == count


def test_the_usual_text_and_names_that_look_like_fields():
    assert describe_visitors(DEFAULT_TEXT, [event(), PORCH]) == "Person at the door (porch), 18:04"
    assert describe_visitors(DEFAULT_TEXT, [event(1, "bus"), event(2, "bus")]) == "2 buses at the door, 18:04"
    odd = event(camera="{time}\n\\1", zone="({zone})")
    assert describe_visitors("{camera}|{zone}|{count} {date}", [odd]) == "{time} \\1|({zone})|1 2026-03-27"


def test_a_summary_has_the_count_the_last_lines_and_their_day():
    waiting = [{"time": EVENING + number, "text": f"n{number}", "link": f"link{number}"} for number in range(20)]
    first, *lines, link = body_of(waiting).split("\n")
    assert first == "20 alerts since Fri 18:04 could not be sent in time. The last 8:"
    assert (lines, link) == ([f"Fri 27 Mar: n{number}" for number in range(12, 20)], "link19")
    assert body_of([{"time": time.time(), "text": "now", "link": None}]) == "now"


@pytest.mark.parametrize("change", [datetime(2026, 3, 29, tzinfo=UTC), datetime(2026, 10, 25, tzinfo=UTC)])
def test_a_schedule_follows_the_wall_clock_across_daylight_saving(change):
    night, work, weekend = map(Period.parse, ("Sat, Sun 22:00 - 2:30", "mon-friday 08:00-24:00", "fri-mon"))
    seeded = random.Random(1)
    for minutes in [*range(-200, 300, 10), *seeded.sample(range(-7000, 7000), 300)]:
        local = (change + timedelta(minutes=minutes)).astimezone(BERLIN)
        day, clock = local.weekday(), (local.hour, local.minute)
        expected = (day in (5, 6) and clock >= (22, 0)) or (day in (6, 0) and clock < (2, 30))
        found = [period.holds(local.timestamp()) for period in (night, work, weekend)]
        assert found == [expected, day < 5 and clock >= (8, 0), day in (4, 5, 6, 0)], local


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        *(
            ({"schedule": (text,)}, "schedule: expected")
            for text in ("", ",", "t", "mon-", "8-18", "25:00-1:00", "a-b-c")
        ),
        ({"text": "{camera.__class__}"}, "text: unknown field"),
        ({"text": "{time:>999999}"}, "text: unknown field"),
        ({"urls": (Secret("hunter2"),)}, "urls: expected Apprise's URLs, such as ntfys://HOST/TOPIC; put"),
        ({"urls": ()}, "urls: expected from 1"),
        ({"zones": ("porch",), "kinds": ("visit",)}, "leaves out all their events"),
    ],
)
def test_bad_options_are_refused(options, problem):
    with pytest.raises(ValueError, match=problem):
        NotifyOptions(**{"urls": (Secret("json://127.0.0.1/"),)} | options)


def test_the_supervisor_does_not_import_apprise():
    code = "import sys, sightd.plugins.outputs.notify.output; sys.exit('apprise' in sys.modules)"
    assert subprocess.run([sys.executable, "-P", "-c", code]).returncode == 0


def test_a_lasting_problem_and_its_end_are_told_once_even_across_a_restart():
    def news(now, state="offline", disk=None, may_tell=True):
        outputs = {"notify": {"problem": "its own"}, "history": {"problem": disk}}
        status = {
            "cameras": {"door": {"state": state, "reason": "no frame"}},
            "outputs": outputs,
            "state_problem": None,
        }
        return watch.news(status, now, after=300, own_name="notify", may_tell=may_tell)

    watch = ProblemWatch(saved := {})
    assert [news(0), news(299, "online"), news(300), news(599), news(600, may_tell=False)] == [[]] * 5
    assert [news(601), news(9000)] == [["The camera door is offline: no frame"], []]
    watch = ProblemWatch(saved)
    assert [news(0), news(400), news(401, "online", "disk full")] == [[]] * 3
    assert news(461, "online", "disk full") == ["The camera door works again"]
    assert news(701, "online", "disk full") == ["The output history fails: disk full"]


@pytest.mark.parametrize("box", [(0, 0, 0.05, 0.2), (0.9, 0.7, 1, 1), (0.4, 0.4, 0.45, 0.5), (0.2, 0.1, 0.6, 0.9)])
def test_the_close_up_holds_the_whole_visitor_and_enlarges_a_small_one(box):
    rgb = np.zeros((360, 640, 3), np.uint8)
    x0, y0, x1, y1 = (round(edge * side) for edge, side in zip(box, (640, 360) * 2, strict=True))
    rgb[y0:y1, x0:x1, 2] = 255
    shown = np.asarray(Image.open(io.BytesIO(close_up(Picture(jpeg(rgb), (640, 360), box)))), int)
    is_blue = shown[..., 2] - shown[..., 1] > 100
    assert is_blue.sum() == pytest.approx((x1 - x0) * (y1 - y0), rel=0.15)
    assert shown.shape[1] / shown.shape[0] == pytest.approx(16 / 9, rel=0.02)
    assert is_blue.any(axis=1).mean() > 0.22
