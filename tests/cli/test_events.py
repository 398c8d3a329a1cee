import json
import os
import time
from datetime import UTC, datetime

import pytest

from sightd.cli.main import main
from sightd.core.messages import message
from sightd.daemon.tools import events as kept_events
from sightd.plugins.outputs.common.media.filenames import picture_path
from sightd.plugins.outputs.history.timeparse import parse_moment
from tests.support.events import EventScript
from tests.support.outputs.output_thread import serving
from tests.support.outputs.runtime import plugin


@pytest.fixture
def events(tmp_path, monkeypatch, capsys):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "user"))
    monkeypatch.delenv("STATE_DIRECTORY", raising=False)
    monkeypatch.setattr(kept_events, "SERVICE_STATE", tmp_path / "service")

    def run(*arguments, status=0):
        code, (output, errors) = main(["events", *map(str, arguments)]), capsys.readouterr()
        assert code == status, errors
        return errors if status else output.splitlines()

    return run


def write_history(path=None, camera="door"):
    door, yard = EventScript(camera, start=time.time() - 10_000), EventScript("yard\x1b[2J")
    with serving(plugin("history", path=path)) as output:
        output.publish(first := door.arrive(0, kind="zone", zone="porch"), door.leave(12))
        output.publish(door.cross(9000), door.cross(9001, direction="right"), door.cross(9002))
        output.publish(yard.arrive(0, label="dog"))
    return first[0]


def test_it_lists_and_counts_for_people(events):
    write_history()
    assert [line[21:] for line in events("--limit", 2)] == [
        "door  line gate left  person",
        "yard?[2J  visit  dog  not ended",
    ]
    assert events("--zone", "porch")[0].endswith("door  zone porch  person  12.0 s (gone)")
    counted = events("--counts", "--line", "gate", "--limit", 1)
    assert counted == ["      2  door  line gate left  person", "      1  door  line gate right  person"]


@pytest.mark.parametrize(
    ("filters", "kinds"),
    [
        ("--camera door --kind zone --kind visit", ["zone"]),
        ("--label dog", ["visit"]),
        ("--label %", []),
        ("--since 2h", ["line", "line", "line", "visit"]),
        ("--since 3h --until 30m", ["zone"]),
        ("--since 9995s --until 30m", ["zone"]),
        ("--since 9900s --until 30m", []),
    ],
)
def test_filters_apply_to_the_list_and_to_the_counts(events, filters, kinds):
    write_history()
    assert [json.loads(line)["kind"] for line in events("--json", *filters.split())] == kinds
    assert sum(json.loads(line)["count"] for line in events("--json", "--counts", *filters.split())) == len(kinds)


def test_outages_stand_among_the_events_but_not_among_their_json(events):
    script = EventScript(start=time.time() - 1000)
    away = message("camera", camera="door", time=script.start + 10, state="offline", reason="no frame for 5 s")
    with serving(plugin("history")) as output:
        output.publish(script.cross(0), [away, away | {"time": script.start + 310, "state": "online"}])
        output.publish(script.cross(400))
    crossing, outage = "door  line gate left  person", "door  offline  5 min (no frame for 5 s)"
    assert [line[21:] for line in events()] == [crossing, outage, crossing]
    assert [line[21:] for line in events("--limit", 1)] == [crossing]
    assert [line[21:] for line in events("--since", "900s", "--until", "800s")] == [outage]
    assert [json.loads(line)["type"] for line in events("--json")] == ["event", "event"]
    assert [json.loads(line)["cause"] for line in events("--json", "--outages")] == ["offline"]
    assert events("--outages", "--camera", "yard") == []


def test_a_misspelt_name_gets_a_hint(events, capsys):
    write_history()
    assert main(["events", "--kind", "visits", "--camera", "door"]) == 0
    assert capsys.readouterr().err.splitlines()[1:] == ['sightd: no event has the kind "visits"; did you mean "visit"?']


def test_a_configuration_gives_both_paths_though_it_could_not_run_here(events, tmp_path):
    picture = picture_path(tmp_path / "seen", write_history(tmp_path / "kept/h.db"))
    picture.parent.mkdir(parents=True)
    picture.touch()
    (config := tmp_path / "sightd.conf").write_text(
        "model: gone\ncameras: {door: {source: gone.mp4, password: {credential: door}}}\n"
        "outputs: {history: {path: kept/h.db}, snapshots: {path: seen}}"
    )
    assert [json.loads(line).get("picture") for line in events(config, "--json")] == [str(picture), *[None] * 4]
    assert events(config)[0].endswith(f"  {picture}")
    assert len(events(tmp_path / "kept/h.db")) == 5
    assert os.listdir(tmp_path / "kept") == ["h.db"]


def test_of_the_default_places_it_reads_the_one_written_last(events, tmp_path):
    assert "there is no history in" in events(status=1)
    write_history(tmp_path / "service/history.db", camera="served")
    assert events("--camera", "served")
    write_history()
    os.utime(tmp_path / "service/history.db", (1, 1))
    (config := tmp_path / "s.yaml").write_text("outputs: {history:}")
    assert events(config, "--camera", "door")


@pytest.mark.parametrize(
    ("name", "text", "status", "reason"),
    [
        ("s.yaml", "cameras: {}", 1, 'keeps no history; add "history:"'),
        ("s.yaml", "outputs:\n  history: {path: [a]}", 78, "s.yaml:2: outputs.history.path: expected a path"),
        ("s.yaml", "outputs: {history: {path: gone.db}}", 1, "gone.db: No such file"),
        ("notes.txt", "not: this\n" * 30, 1, "is not a history of events"),
    ],
)
def test_a_file_that_leads_to_no_history_is_explained(events, tmp_path, name, text, status, reason):
    (tmp_path / name).write_text(text)
    assert reason in events(tmp_path / name, status=status)


@pytest.fixture
def _in_berlin():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.usefixtures("_in_berlin")
@pytest.mark.parametrize(
    ("text", "utc"),
    [
        ("1.5h", "03-28 10:30"),
        ("Today", "03-27 23:00"),
        ("yesterday", "03-26 23:00"),
        ("9:15", "03-28 07:15"),
        ("3pm", "03-28 13:00"),
        ("12 AM", "03-27 23:00"),
        ("12:30pm", "03-28 10:30"),
        ("yesterday 15:00", "03-27 14:00"),
        ("Yesterday  at 3:05 pm", "03-27 14:05"),
        ("3pm yesterday", "03-27 14:00"),
        ("2027-01-31 6pm", "01-31 17:00"),
        ("2027-01-31 18:30+02:00", "01-31 16:30"),
        ("2027-01-31", "01-30 23:00"),
        ("2027-01-31t18:30z", "01-31 18:30"),
    ],
)
def test_times_are_local_also_on_the_day_the_clocks_change(text, utc):
    now = datetime(2027, 3, 28, 12, tzinfo=UTC).timestamp()
    assert f"{datetime.fromtimestamp(parse_moment(text, now), UTC):%m-%d %H:%M}" == utc


@pytest.mark.parametrize(
    "text", ["soon", "2", "25:00", "0001-01-01", "", "13pm", "yesterday 15", "today yesterday", "at"]
)
def test_an_invalid_time_is_a_usage_error(capsys, text):
    with pytest.raises(SystemExit, match="2"):
        main(["events", "--since", text])
    assert "expected a time such as 30m" in capsys.readouterr().err
