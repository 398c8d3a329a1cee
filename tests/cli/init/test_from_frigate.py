from pathlib import Path

import pytest

from sightd.core.rules import LabelRule, Zone

SAMPLE = Path(__file__).with_name("frigate.yml").read_text()


@pytest.fixture
def convert(init, tried, tmp_path, monkeypatch):
    monkeypatch.setenv("FRIGATE_MQTT_PASSWORD", "sesame")

    def run(text=SAMPLE, status=0):
        (tmp_path / "config.yml").write_text(text)
        return init("--from-frigate", "config.yml", "--offline", "--force", status=status)

    return run


def login_of(camera):
    return camera.source.options.username.reveal(), camera.source.options.password.reveal()


def test_streams_logins_and_the_broker_are_converted(convert, tried, tmp_path):
    done = convert()
    door, yard = (config := done.load()).cameras
    assert (door.address, login_of(door)) == ("rtsp://door.local:554/sub?channel=1&subtype=1", ("admin", "p@ss/#%41"))
    assert (yard.address, login_of(yard)) == ("rtsp://yard.local/sub", ("viewer", "a@b"))
    assert (door.settings.fps, yard.settings.fps) == (4, 2)
    assert list(map(login_of, tried)) == [login_of(door), login_of(yard)]
    mqtt = config.outputs[1].options
    assert (mqtt.broker, mqtt.username, mqtt.password.reveal()) == ("broker.local:1884", "frigate", "sesame")
    assert "sesame" not in (tmp_path / "sightd.yaml").read_text()
    assert "p@ss" not in done.output + done.errors
    assert (tmp_path / "sightd.yaml").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("written", "address", "login"),
    [
        ("admin:p@ss/#%41@door.local:554", "door.local:554", ("admin", "p@ss/#%41")),
        ("other:a/b@door.local", "other:a%2Fb@door.local", None),
        ("recorder.local", "recorder.local", None),
    ],
)
def test_the_record_stream_gets_the_cameras_login_only_on_the_same_host(convert, written, address, login):
    text = SAMPLE.replace("admin:p@ss/#%41@door.local:554/main", f"{written}/main")
    door, yard = (
        convert(text.replace("  yard:\n    ffmpeg", "  yard:\n    record: {enabled: false}\n    ffmpeg")).load().cameras
    )
    options = door.record_source.plugin.options
    assert door.record_source.address == f"rtsp://{address}/main"
    assert (options.password and (options.username.reveal(), options.password.reveal())) == login
    assert (door.recording.settings.before, yard.record_source, yard.recording) == (5, None, None)


@pytest.mark.parametrize(
    "address", ["http://yard.local:80/flv?app=bcs&user=admin&password=p@ss", "rtmp://admin:secret@yard.local/live"]
)
def test_a_login_in_the_query_or_for_rtmp_stays_in_the_url(convert, address):
    _, yard = convert(SAMPLE.replace("rtsp://127.0.0.1:8554/yard_sub?video", address)).load().cameras
    assert (yard.address, yard.source.options.password) == (address, None)


@pytest.mark.parametrize("change", ["rotate=90", "raw=-vf hflip"])
def test_a_restream_that_alters_the_view_is_kept(convert, change):
    done = convert(SAMPLE.replace("rtsp://viewer", "ffmpeg:rtsp://viewer").replace("backchannel=0", change))
    assert done.load().cameras[1].address == "rtsp://127.0.0.1:8554/yard_sub?video"
    assert "yard reads Frigate's go2rtc" in done.output


def test_clips_are_offered(init, tried):
    assert "For a video of each event" in init("--offline", "--source", "demo:photos").output
    config = init("--offline", "--force", "--clips", "--source", "demo:photos").load()
    assert [output.name for output in config.outputs] == ["socket", "clips", "history"]


def test_objects_masks_and_zones_are_converted(convert):
    door, yard = convert().load().cameras
    corner, statue = ((0.9, 0.9), (1, 0.9), (1, 1)), ((0, 0.5), (0.1, 0.5), (0.1, 0.6))
    assert {"person", "car"} <= set(door.settings.labels) <= {"person", "car", "truck", "bus"}
    assert door.rules.rule_for("person") == LabelRule(min_area=0.01, max_area=0.5, ignore=(corner, statue))
    assert door.rules.rule_for("car") == LabelRule(ignore=(corner,))
    porch = (0.123, 0.456), (0.789, 0.456), (0.789, 1), (0.123, 1)
    assert door.rules.zones == {"porch": Zone(porch, labels=("person",), loiter=10)}
    motion = next(stage.options for stage in door.stages if stage.name == "motion")
    assert motion.masks == (((0, 0), (0.3, 0), (0.3, 0.1), (0, 0.1)),)

    assert (yard.settings.labels, yard.rules.rule_for("person")) == (("person",), LabelRule(min_area=0.04))
    assert yard.rules.zones == {"null": Zone(((0, 0.5), (0.5, 0.5), (0.5, 1)))}


def test_what_is_left_out_is_listed(convert):
    output = convert().output
    for line in (
        "attic: from Frigate; it is disabled",
        "mqtt.topic_prefix (line 7): ",
        "objects.track (line 20): the model does not find package",
        "objects.filters.person.threshold (line 22): ",
        "cameras.door.zones.parcels (line 49): ",
        "cameras.door.zones.knot.coordinates (line 50): it crosses itself",
        "not converted: detectors, cameras.door.motion.contour_area, ",
        "cameras.door.zones.porch.inertia",
    ):
        assert line in output
    assert "loitering_time" not in output


def test_variables_that_are_not_set_are_named(convert, monkeypatch, tried):
    monkeypatch.delenv("FRIGATE_MQTT_PASSWORD")
    output = convert(SAMPLE.replace("FRIGATE_HOST: ", "OTHER: ")).output
    assert "yard: from Frigate; it is disabled until you put the value of FRIGATE_HOST in the file" in output
    assert "outputs.mqtt.password: the environment variable FRIGATE_MQTT_PASSWORD is not set" in output
    assert len(tried) == 1


@pytest.mark.parametrize(
    ("good", "bad", "problem"),
    [
        ("cameras:", "camera:", 'config.yml:1: it has no "cameras"'),
        ("fps: 4", "fps: fast", "config.yml:18: detect.fps: expected a number"),
        ("- detect", "- audio", 'config.yml:24: cameras.door: expected an input with a path and the role "detect"'),
        ("0.123,1\n", "0.123\n", "config.yml:45: cameras.door.zones.porch.coordinates: expected points as x,y"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(convert, tmp_path, good, bad, problem):
    assert convert(SAMPLE.replace(good, bad), status=78).errors.splitlines()[-1].startswith(problem)
    assert not (tmp_path / "sightd.yaml").exists()


def test_frigates_own_file_is_never_replaced(init, tmp_path):
    (tmp_path / "config.yml").write_text(SAMPLE)
    init("config.yml", "--from-frigate", "./config.yml", "--force", status=1)
    assert (tmp_path / "config.yml").read_text() == SAMPLE
