import logging
import pickle
import random
import string
import traceback
from urllib.parse import quote

import pytest

from sightd import SightdError
from sightd.config import secret_reader
from sightd.config.document import Document
from sightd.core.errors import ConfigError
from sightd.core.log import log_to_stderr
from sightd.core.secret import Secret
from sightd.daemon.configuration import resolve_config
from sightd.plugins.sources.mjpeg import MjpegSource
from sightd.plugins.sources.network.options import NetworkOptions
from sightd.plugins.sources.rtsp import RtspOptions, RtspSource
from tests.support.rtsp import rtsp_camera
from tests.support.servers import http_server, reply

PASSWORD = "pä$s: w#rd"
DOOR = "cameras:\n  door:\n    source: rtsp://127.0.0.1/door\n    username: admin\n    password: {}\n"


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.delenv("CREDENTIALS_DIRECTORY", raising=False)
    monkeypatch.setattr(secret_reader, "CREDENTIAL_STORE", tmp_path / "store")

    def load(written, template=DOOR):
        (tmp_path / "door.yaml").write_text("model: yolov3\n" + template.replace("{}", written))
        return resolve_config(tmp_path / "door.yaml").config.cameras[0]

    return load


def password(camera):
    return camera.source.options.password.reveal()


def problem(load, *arguments):
    with pytest.raises(ConfigError) as caught:
        load(*arguments)
    return str(caught.value)


@pytest.mark.parametrize("text", ["0123", "12:30", "no", "1.10", "1e-3", ".nan", "a#b", "a,b", "%41"])
def test_a_password_that_yaml_would_retype_stays_as_written(load, text):
    assert password(load(f"'{text}'" if text[0] == "%" else f"{text}  # a note")) == text


def test_each_origin_gives_the_same_camera_until_the_secret_changes(load, tmp_path, monkeypatch):
    (tmp_path / "unit").mkdir()
    for path in (tmp_path / "door.txt", tmp_path / "unit/door"):
        path.write_text(PASSWORD)
    monkeypatch.setenv("DOOR", PASSWORD + "\r")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path / "unit"))
    origins = ["{env: DOOR}", "{file: door.txt}", "{credential: door}"]
    before = load(f"'{PASSWORD}'")
    assert password(before) == PASSWORD
    assert [load(origin) for origin in [*origins, f"|\n      {PASSWORD}"]] == [before] * 4
    assert pickle.loads(pickle.dumps(before)) == before

    for path in (tmp_path / "door.txt", tmp_path / "unit/door"):
        path.write_text("new")
    monkeypatch.setenv("DOOR", "new")
    assert all(load(origin) != before for origin in origins)


def test_outside_the_service_a_credential_is_read_where_the_unit_takes_it_from(load, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store/door").write_text(PASSWORD)
    assert password(load("{credential: door}")) == PASSWORD


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r\n \r\n"])
def test_a_file_as_people_save_it(load, tmp_path, encoding, ending):
    (tmp_path / "door.txt").write_bytes((PASSWORD + ending).encode(encoding))
    assert password(load("{file: door.txt}")) == PASSWORD


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"\n", "holds no lines"),
        (b"admin\nhunter\n", "holds 2 lines"),
        (b"hunter \r\n", "a space before or after"),
        (b"hunter\xe4", "not UTF-8"),
        ("\ufeffhunter".encode("utf-8-sig"), "invisible character"),
        (b"hunter" * 700, "limit of 4,096"),
    ],
    ids=["empty", "two-lines", "space", "latin-1", "second-mark", "long"],
)
def test_a_file_that_may_not_be_what_was_meant(load, tmp_path, content, words):
    (tmp_path / "door.txt").write_bytes(content)
    text = problem(load, "{file: door.txt}")
    assert words in text
    assert "hunter" not in text


@pytest.mark.parametrize(
    ("written", "words"),
    [
        ("p #x", "single quotes"),
        ("#x", "single quotes"),
        ("null", "single quotes"),
        ("{zqa:zqb}", "between the braces"),
        ("[a]", "{env: NAME}"),
        ("{env: A, file: b}", "{env: NAME}"),
        ("{environment: A}", "{env: NAME}"),
        ("${DOOR}", "write {env: NAME}"),
        ("{env: $DOOR}", "with no $"),
        ("{env:DOOR}", 'a space after "env:"'),
        ("{env: NO_SUCH_VARIABLE}", "NO_SUCH_VARIABLE is not set"),
        ("{file: gone}", "gone: No such file"),
        ("{credential: ../door.yaml}", "write {file: PATH}"),
        ("{credential: door}", 'no credential "door"'),
    ],
)
def test_each_mistake_has_its_line_and_its_fix(load, written, words):
    text = problem(load, written)
    assert "door.yaml:6: cameras.door.password: " in text
    assert words in text


@pytest.mark.parametrize(
    ("edit", "words"),
    [
        (("//", "//admin@"), 'what "username" gives too'),
        (("//", "//:b@"), 'what "password" gives too'),
        (("    username: admin\n", ""), 'needs a "username"'),
        (("admin", "admin:b"), "cannot hold a colon"),
    ],
)
def test_a_login_that_is_unclear(load, edit, words):
    assert words in problem(load, "b", DOOR.replace(*edit))


def random_password(chance):
    """Punctuation between words that occur nowhere else, so that a leak of any part is found."""
    words = ["zq" + "".join(chance.choices("jkvwxz", k=4)) for _ in range(chance.randint(1, 3))]
    marks = [*string.punctuation, *",:@/?=#" * 3, " ", " #", "é", "12/", "12?", "", ""]
    return chance.choice(["", *marks]) + "".join(word + chance.choice(marks) for word in words), words


def assert_hidden(words, text, case):
    assert not any(word in text.lower() for word in words), f"{case!r} gave {text}"


PLACES = [
    DOOR,
    DOOR + "   fps: 5\n",
    DOOR.replace("{}", '"{}"'),
    DOOR.replace("{}", "\n      {}\n   fps: 5"),
    DOOR.replace("password: ", "password:"),
    DOOR.replace("password", "pasword"),
    DOOR.replace("    password: ", "    fps: 5\n      password:"),
    DOOR.replace("    password: {}", "    password: {}\n    password: {}"),
    "cameras: {door: {source: rtsp://127.0.0.1/door, username: admin, password: {}}}",
    "cameras: {door: {source: rtsp://admin:{}@127.0.0.1/door}}",
    "cameras:\n  door:\n    source: rtsp://admin:{}@127.0.0.1/door",
    "cameras:\n  door:\n    source: 'http://127.0.0.1/video?pwd={}'",
    "cameras:\n  door:\n    source: admin:{}@127.0.0.1/door",
    "cameras:\n  door:\n    source: clip.mp4\n      password:{}",
    "cameras:\n  door:\n    source: clip.mp4\n    fps: rtsp://admin:{}@127.0.0.1/door",
]


@pytest.mark.parametrize("seed", range(len(PLACES)))
def test_no_password_shows_in_an_error_or_a_repr(load, tmp_path, seed):
    chance = random.Random(seed)
    awkward = [(text, ["zq"]) for text in ("*zqa", "!zqa!zqb", ",zqa:zqb", "zqa #zqb")]
    for text, words in [*awkward, *(random_password(chance) for _ in range(40))]:
        try:
            camera = load(text, PLACES[seed])
            shown = repr(camera) + repr(Document(tmp_path / "door.yaml").root)
        except ConfigError:
            shown = traceback.format_exc()
        assert_hidden(words, shown, text)


def test_no_password_shows_when_a_camera_refuses(capfd, caplog):
    def refuse(handler):
        reply(handler, b"", chance.choice([200, 401, 404, 500]), {"WWW-Authenticate": 'Basic realm="camera"'})

    chance = random.Random(0)
    caplog.set_level(logging.NOTSET + 1, "libav")
    with rtsp_camera(login="admin:other") as camera, http_server(refuse) as url:
        for kind, options, address in [(RtspSource, RtspOptions, camera.url), (MjpegSource, NetworkOptions, url)] * 15:
            text, words = random_password(chance)
            for given in [
                (address, options(username=Secret("admin"), password=Secret(text))),
                (address.replace("//", f"//admin:{quote(text, safe='')}@"), options()),
                (f"{address}/video?pwd={quote(text, safe='')}", options()),
            ]:
                source = kind(*given)
                with pytest.raises(SightdError) as caught:
                    next(source.frames())
                error = caught.value
                shown = [*traceback.format_exception(error), repr(error.__context__), repr(vars(source._url))]
                assert_hidden(words, "".join([*shown, *capfd.readouterr(), caplog.text]), text)


def test_a_url_cut_inside_its_password_does_not_pass_a_piece_off_as_the_host():
    with http_server(lambda handler: reply(handler, b"", 404)) as url:
        source = MjpegSource(url.replace("//", "//admin:a@") + "?b=c@127.0.0.1/video", NetworkOptions())
        with pytest.raises(SightdError, match=r"^the camera has no stream"):
            next(source.frames())


def test_the_log_hides_what_other_peoples_code_lets_slip(capsys):
    log_to_stderr()
    secret, url = pickle.loads(pickle.dumps(Secret("zq one"))), "rtsp://admin:zqtwo@door/zqthree"
    try:
        raise ValueError(secret.reveal(), url)
    except ValueError:
        logging.getLogger("sightd.plugin").exception("cannot open %s", "rtsp://admin:zq@four@door/stream")
    log = capsys.readouterr().err
    assert "cannot open rtsp://door/stream" in log
    assert "ValueError" in log
    assert "zq" not in log
