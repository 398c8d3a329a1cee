import random
import re
import sys
from dataclasses import make_dataclass

import pytest

from sightd.core.errors import ConfigError
from sightd.plugins.registry import SOURCES
from tests.support.config import problems

GOOD = """\
model: yolov3-tiny
cameras:
  door:
    source: clip.mp4
    fps: 5
    threshold: 0.5
    labels: [person, dog]
outputs:
  socket: {path: s.sock}
"""


def test_values_defaults_and_paths_beside_the_file(load, tmp_path):
    config = load(GOOD)
    (door,) = config.cameras
    assert (door.name, door.source.name, door.address) == ("door", "video", str(tmp_path / "clip.mp4"))
    assert (door.settings.fps, door.settings.threshold, door.settings.labels) == (5, 0.5, ("person", "dog"))
    assert (config.engine.backend, door.source.options.loop) == ("auto", False)
    assert config.outputs[0].options.path == tmp_path / "s.sock"
    assert [(output.name, output.options.path) for output in load(GOOD.partition("outputs")[0]).outputs] == [
        ("socket", None)
    ]


@pytest.mark.parametrize(
    "saved",
    [
        GOOD.replace("\n", "\r\n").rstrip(),
        GOOD.encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        ("\ufeff" + GOOD.replace("\n", "\r\n")).encode("utf-16-be"),
        GOOD.replace("    ", "\t\t"),
        GOOD.replace("  ", "\t").replace(": ", ":\t").replace("5\n", "5\t# note\n"),
        GOOD.replace("    ", "\t\t").replace("  door", "\tdoor").replace("  socket", "    socket"),
        GOOD.replace("\n", " \t\n\t\n").replace("tiny \t\n\t\n", "tiny\n").replace("cameras", "# é\ncameras"),
        GOOD.replace(" ", "\u00a0"),
        GOOD.replace("0.5", "5e-1").replace("fps: 5", 'fps: "05"') + "version: 1\n",
    ],
    ids=[
        "crlf",
        "bom",
        "utf-16",
        "utf-16-be",
        "tabs-under-spaces",
        "tabs",
        "tabs-and-spaces",
        "blank-lines",
        "no-break-spaces",
        "spelling",
    ],
)
def test_a_file_as_people_save_it(load, saved):
    assert load(saved) == load(GOOD)


@pytest.mark.parametrize(
    "name", ["no", "on", "12:30", "0123", "1.10", "1e-3", ".nan", "null", "2026-01-01", "porte d'entrée"]
)
def test_text_that_yaml_would_retype_stays_as_written(load, tmp_path, name):
    (tmp_path / name).touch()
    source = f'"{name}"' if name == "null" else name
    (camera,) = load(GOOD.replace("door", name).replace("clip.mp4", source)).cameras
    assert (camera.name, camera.address) == (name, str(tmp_path / name))


def test_numbers_and_switches_mean_what_they_say(load):
    (camera,) = load(GOOD.replace("fps: 5", "fps: 010\n    loop: yes").replace("0.5", "1e-3")).cameras
    assert (camera.settings.fps, camera.settings.threshold, camera.source.options.loop) == (10, 0.001, True)


@pytest.mark.parametrize(("written", "size"), [("[416, 256]", (416, 256)), ("416x256", (416, 256)), ("fit", "fit")])
def test_sizes(load, written, size):
    assert load(f"{GOOD}size: {written}\n").engine.size == size


@pytest.mark.parametrize(
    ("address", "source"),
    [("picamera2:1", "picamera2"), ("/dev/video97", "v4l2"), ("/dev/v4l/by-id/usb-cam", "v4l2"),
     ("shots", "folder"), ("rtsp://me:p%40ss@127.0.0.1/a?b=c", "rtsp"), ("HTTP://127.0.0.1:8080/video", "mjpeg"),
     ("shots/a.jpg", "folder"), ("demo:photos", "demo")],
)  # fmt: skip
def test_each_address_finds_its_source(load, tmp_path, address, source):
    (tmp_path / "shots").mkdir()
    (tmp_path / "shots/a.jpg").touch()
    assert load(GOOD.replace("clip.mp4", address)).cameras[0].source.name == source


def test_aliases_and_merges(load):
    text = "model: yolov3\ncameras:\n  a: &base {source: clip.mp4, fps: 2, labels: person}\n  b: {<<: *base, fps: 3}\n"
    assert [(camera.settings.fps, camera.settings.labels) for camera in load(text).cameras] == [
        (2, ("person",)),
        (3, ("person",)),
    ]


@pytest.mark.parametrize(
    ("edit", "pattern"),
    [
        (("threshold", "treshold"), r'6: cameras.door.treshold: unknown key; did you mean "threshold"\?$'),
        (("dog", "dgo"), '7: cameras.door.labels: the model has no label "dgo"; did you mean "dog"'),
        (("[person, dog]", "\n      - person\n      - Dog"), '9: .*did you mean "dog"'),
        (("[person, dog]", "person, dog"), "7: .*write a list"),
        (("[person, dog]", "[no]"), '7: .*no label "no"'),
        (("[person, dog]", "[]"), "7: .*at least 1 item"),
        (("yolov3-tiny", "yolo3-tiny"), '1: model: .*did you mean "yolov3-tiny"'),
        (("yolov3-tiny", "gone.param"), "1: model: cannot read .*gone.param"),
        (("socket", "sockets"), '9: outputs.sockets: unknown output "sockets"; did you mean "socket"'),
        (("path", "paht"), '9: outputs.socket.paht: .*"path"'),
        (("s.sock", "s" * 120), "9: outputs.socket: .*Linux allows 107"),
        (("outputs", "backend: nativ\noutputs"), '8: backend: .*did you mean "native"'),
        (("outputs", "size: 416\noutputs"), "8: size: expected .*width, height"),
        (("outputs", "size: [416, 0]\noutputs"), '8: size: expected a number greater than or equal to 1, found "0"'),
        (("outputs", "threads: 1.5\noutputs"), "8: threads: expected a whole number"),
        (("outputs", "version: 2\noutputs"), "8: version: .*needs a newer sightd"),
        (("outputs", "model: yolov3\noutputs"), '8: model: duplicate key "model", first on line 1'),
        (("fps: 5", "fps: 12:30"), '5: cameras.door.fps: expected a number, found "12:30"'),
        (("fps: 5", "fps: no"), "5: .*expected a number"),
        (("fps: 5", "fps: .nan"), "5: .*expected a number"),
        (("fps: 5", "fps: inf"), "5: .*finite"),
        (("fps: 5", "fps: 0"), "5: .*greater than"),
        (("fps: 5", "fps:5"), '5: write "fps: value"'),
        (("fps: 5", "fps = 5"), '5: write "fps: value"'),
        (("path: s", "path:s"), '9: outputs.socket: put a space after "path:"'),
        (("fps: 5", "transport: tcp"), "5: cameras.door.transport: unknown key"),
        (("fps: 5", "loop: sometimes"), "5: .*true or false"),
        (("0.5", "50"), '6: .*less than or equal to 1, found "50"'),
        (("0.5", "0,5"), "6: .*decimal comma"),
        ((" 0.5", ""), "6: .*expected a number, found nothing"),
        (("    source: clip.mp4\n", ""), '3: cameras.door: "source" is missing'),
        (("clip.mp4", "clpi.mp4"), "4: cameras.door.source: .*clpi.mp4 does not exist"),
        (("clip.mp4", "elsewhere"), "4: .*holds no pictures"),
        (("clip.mp4", "rstp://me:secret@127.0.0.1/"), '4: .*"rstp:" addresses; did you mean "rtsp"\\?$'),
        (("clip.mp4", "picamera2:front"), "4: .*picamera2:N"),
        (("clip.mp4", "!secret door"), "4: .*tags are not supported"),
        (("    fps", "\tfps"), "5: a tab among spaces"),
        (("    fps", "   fps"), "5: not valid YAML"),
        (("model", "```yaml\nmodel"), "1: remove the ``` lines"),
        (("dog]", "dog"), r"8: not valid YAML.*from line 7"),
        (("fps: 5", "<<: {fps: 1}\n    <<: {fps: 2}"), "6: .*duplicate key"),
        (("s.sock", "0,5"), "9: .*decimal comma"),
        (("clip.mp4", "''"), "4: .*it is empty"),
        (("clip.mp4", "/dev/shm/no-such-clip.mp4"), "4: .*does not exist"),
        (("fps: 5", "fps: \0"), "5: holds a control character"),
    ],
)
def test_each_error_has_its_line_and_its_fix(load, edit, pattern):
    (problem,) = problems(load, GOOD.replace(*edit, 1))
    assert re.match(pattern, problem), problem


def test_all_errors_come_at_once_in_line_order(load):
    text = GOOD.replace("0.5", "2").replace("dog", "dgo").replace("fps", "fsp").replace("clip", "gone") + "thread: 2\n"
    assert [problem.partition(":")[0] for problem in problems(load, text)] == ["4", "5", "6", "7", "10"]


@pytest.mark.parametrize("key", ["model", "zones", "fps", "timeout"])
def test_a_source_cannot_have_an_option_named_like_a_cameras_key(load, monkeypatch, key):
    monkeypatch.setattr(SOURCES.load("video"), "Options", make_dataclass("Options", [(key, str, "")], frozen=True))
    (problem,) = problems(load, GOOD)
    assert problem.startswith(f'4: cameras.door.source: the source "video" has an option "{key}", which is a key of')


def test_camera_for_cameras(load):
    assert '2: camera: unknown key; did you mean "cameras"?' in problems(load, GOOD.replace("cameras", "camera"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "name at least one camera"),
        ("- a\n- b\n", "not a list"),
        ("a: &a [*a]\n", "limit"),
        ("a0: &a0 x\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "limit of 100,000"),
        ("[" * 1500, "nested deeper"),
        (GOOD + "---\n" + GOOD, "another document"),
    ],
    ids=["empty", "list", "recursive", "multiplying", "deep", "two-documents"],
)
def test_files_that_are_no_configuration(load, text, words):
    assert words in "\n".join(problems(load, text))


def test_a_mutated_file_loads_or_gives_a_line(load):
    chance, pieces = random.Random(0), [*" \t\n:-[]{},#&*!|>'\"%@\\?~", "", "<<: ", "0", "\\x00", "é"]
    loaded = 0
    for _ in range(800):
        text = list(GOOD)
        for _ in range(chance.randint(1, 3)):
            at = chance.randrange(len(text))
            text[at : at + chance.randint(0, 3)] = chance.choice(pieces)
        try:
            load("".join(text))
            loaded += 1
        except ConfigError as error:
            problem = str(error)
        else:
            continue
        assert re.match(r".*door\.yaml:\d+: ", problem)
    assert 0 < loaded < 800


def test_a_url_with_a_query_may_stand_between_braces(load):
    url = "http://127.0.0.1:8080/?action=stream&a=b"
    assert load(f"model: yolov3\ncameras:\n  door: {{source: {url}, fps: 5}}\n").cameras[0].address == url


@pytest.mark.parametrize(
    "cameras",
    [
        "{door: {source: '127.0.0.1:554/user=admin&password=Secret'}}",
        "{door: {source: http//127.0.0.1/video.cgi?pwd=Secret}}",
        "{door: {source: rtsp://admin:a,Secret,b@127.0.0.1/s}}",
        "{door: {source: clip.mp4, fps: rtsp://admin:Secret@127.0.0.1/s}}",
        "{door: rtsp://admin:Secret@127.0.0.1/s}",
        "{rtsp://admin:Secret@127.0.0.1/s}",
        "\n  rtsp://admin:Secret@127.0.0.1/s:\n",
        "\n  door:\n    source:rtsp://admin:Secret@127.0.0.1/s\n    fps: 5",
    ],
)
def test_no_mistake_gets_a_password_printed(load, cameras):
    assert "Secret" not in "".join(problems(load, f"model: yolov3\ncameras: {cameras}\n"))


def test_with_no_model_the_labels_are_the_starters(load):
    (problem,) = problems(load, GOOD.replace("model: yolov3-tiny", "#").replace("dog", "kite"))
    assert problem.startswith('7: cameras.door.labels: the model has no label "kite"; choose from animal, ')


def test_a_folder_called_demo_is_the_users_own(load, tmp_path):
    (tmp_path / "demo").mkdir()
    (tmp_path / "demo/a.png").touch()
    assert load(GOOD.replace("clip.mp4", "demo")).cameras[0].source.name == "folder"


@pytest.mark.parametrize(
    ("output", "library", "extra"),
    [
        ("mqtt", "paho", "mqtt"),
        ("web", "starlette", "web"),
        ("deepstack", "uvicorn", "web"),
    ],
)
def test_an_output_without_its_library_says_what_to_install(load, monkeypatch, output, library, extra):
    for name in [module for module in sys.modules if module.startswith((library, "sightd.plugins.outputs."))]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, library, None)
    (problem,) = problems(load, f"{GOOD}  {output}:\n")
    assert re.match(rf"10: outputs.{output}: .*{library}.* -m pip install 'sightd\[{extra}\]'$", problem)


@pytest.mark.parametrize(
    "content",
    [
        f"a: &a {'x' * 20_000}\nb: [{'*a,' * 500}]",
        f"a: &a {'x' * 20_000}\nb: [{'{*a : 1},' * 500}]",
        f"a: &a !!{'x' * 20_000} 1\nb: [{'*a,' * 500}]",
    ],
    ids=["value", "key", "tag"],
)
def test_aliases_of_long_text_count_with_their_length(load, content):
    (problem,) = problems(load, content)
    assert problem.endswith("with its aliases, this passes the limit of 8,000,000 characters")


def test_a_key_made_of_aliases_is_refused_before_it_is_spelt_out(load):
    levels = ", ".join(f"&a{level + 1} [*a{level}, *a{level}]" for level in range(60))
    assert problems(load, f"? [&a0 x, {levels}]\n: 1") == ["1: a key must be plain text on one line"]


def test_a_cameras_name_has_a_limit(load):
    assert load(GOOD.replace("door", "é" * 100)).cameras[0].name == "é" * 100
    (problem,) = problems(load, GOOD.replace("door", "é" * 101))
    assert problem.endswith(f"cameras.{'é' * 20}...: a camera's name has at most 100 characters")


@pytest.mark.parametrize(
    "headers",
    ['"X-Key: SECRET"', "X-Key=SECRET", '["X-Key: SECRET"]', "{X-Key SECRET}", "{X-Key:SECRET}", "{X-Key: [SECRET]}"],
)
def test_a_header_in_the_wrong_form_is_not_quoted(load, headers):
    (problem,) = problems(load, f"{GOOD}  webhook:\n    url: http://127.0.0.1/\n    headers: {headers}\n")
    assert "outputs.webhook.headers" in problem
    assert "SECRET" not in problem
