"""Plugins of other packages, through the real command. The sound ones are those of docs/plugins.md."""

import json
import os
import re
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distributions

import pytest

from sightd.plugins.sources.demo import SAMPLES
from tests.support.building import pip
from tests.support.daemon import DEADLINE, SIGHTD
from tests.support.needs import ROOT


def files_of(page):
    """The page's code blocks that start with a file's name."""
    blocks = re.finditer(r"```\w+\n(# (\S+)\n.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL)
    return {block[2]: block[1] for block in blocks}


FILES = files_of("plugins.md")
BASES = {"sources": "PlainSource", "backends": "TimedBackend", "outputs": "JournalOutput"}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """The folder into which pip has installed the page's package."""
    wheel, target = write_wheel(tmp_path_factory.mktemp("wheel")), tmp_path_factory.mktemp("site")
    pip("install", "--no-index", "--no-deps", "--target", target, wheel)
    return target


def write_wheel(folder, files=FILES):
    """By hand, since pip would fetch setuptools to build it."""
    project = tomllib.loads(files["pyproject.toml"])["project"]
    stem = f"{project['name'].replace('-', '_')}-{project['version']}"
    info = {
        "METADATA": f"Metadata-Version: 2.1\nName: {project['name']}\nVersion: {project['version']}\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        "entry_points.txt": "".join(
            f"[{group}]\n{name} = {target}\n"
            for group, entries in project["entry-points"].items()
            for name, target in entries.items()
        ),
    }
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as wheel:
        for name in (name for name in files if name.endswith(".py")):
            wheel.writestr(name, files[name])
        for name, text in info.items():
            wheel.writestr(f"{stem}.dist-info/{name}", text)
    return wheel.filename


def add_package(folder, name, entry_points, code=""):
    """What pip would leave, without the seconds that it takes."""
    info = folder / f"{name}-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
    (info / "entry_points.txt").write_text(entry_points)
    (folder / f"{name}.py").write_text(f"from sightd_example import *\n{code}")


def run_with(installed, tmp_path, command, cwd=None):
    environment = os.environ | {"PYTHONPATH": f"{installed}:{tmp_path / 'site'}"}
    return subprocess.run(command, env=environment, cwd=cwd, capture_output=True, text=True, timeout=DEADLINE)


@pytest.fixture
def sightd(installed, tmp_path):
    def run(config, command="run", program=SIGHTD, cwd=None):
        (tmp_path / "sightd.yaml").write_text(config)
        done = run_with(installed, tmp_path, [*program, command, tmp_path / "sightd.yaml"], cwd)
        journal = tmp_path / "seen.jsonl"
        messages = list(map(json.loads, journal.read_text().splitlines())) if journal.exists() else []
        return done.returncode, done.stderr, messages

    return run


@pytest.fixture
def with_odd(tmp_path, toy_model):
    """Installs a changed copy of one of the page's plugins, and gives a configuration that names it."""

    def configure(group, body, folder=tmp_path / "site"):
        add_package(folder, "odd", f"[sightd.{group}]\nodd = odd:Odd\n", f"class Odd({BASES[group]}):\n {body}\n")
        edit = {
            "sources": ("plain:", "odd:"),
            "backends": ("timed", "odd"),
            "outputs": ("outputs:", "outputs:\n  odd: {path: odd.jsonl}"),
        }[group]
        return FILES["sightd.yaml"].replace(*edit) + f"model: {toy_model}\n"

    return configure


def detections(messages):
    return [message["detections"] for message in messages if message["type"] == "detections"]


def test_the_pages_package_runs_from_the_pages_yaml(sightd):
    status, log, messages = sightd(FILES["sightd.yaml"])
    assert status == 0, log
    assert (messages[0]["type"], messages[0]["backend"]) == ("hello", "timed")
    frames = [(line["frame"], line["width"]) for line in messages if line["type"] == "detections"]
    assert frames == [(n, 320) for n in range(3)]
    assert messages[-1]["state"] == "ended"
    assert log.count("the network took") == 3
    assert "runs on timed; starter for the closer look; publishing on journal" in log


@pytest.mark.rig
def test_the_pages_head_decodes_with_its_options(sightd, toy_model):
    toy_model.write_text(toy_model.read_text() + "head: peak\nfirst_channel: 5\n")
    status, log, messages = sightd(FILES["sightd.yaml"].replace("red", "green") + f"model: {toy_model}\n")
    assert status == 0, log
    found = {"label": "green", "class_id": 1, "score": 1.0, "box": [0, 0, 320, 240], "track": 1}
    assert detections(messages) == [[found | {"tentative": True}]] * 3


@pytest.mark.rig
def test_pip_builds_the_same_package_from_the_pages_two_files(installed, tmp_path):
    for name in ("pyproject.toml", "sightd_example.py"):
        (tmp_path / name).write_text(FILES[name])
    pip("install", "--no-deps", "--target", tmp_path / "site", tmp_path)
    built, by_hand = (next(iter(distributions(path=[str(folder)]))) for folder in (tmp_path / "site", installed))
    assert sorted(built.entry_points) == sorted(by_hand.entry_points)
    assert (tmp_path / "site" / "sightd_example.py").read_text() == FILES["sightd_example.py"]


def test_what_the_page_lets_plugins_import_exists():
    rows = re.findall(r"(?m)^\| `(sightd\.[\w.]+)` \| (.*) \|$", (ROOT / "docs/plugins.md").read_text())
    assert len(rows) == 8
    for module, names in rows:
        assert set(re.findall(r"\w+", names)) <= set(dir(__import__(module, fromlist=["*"])))


def test_every_fault_of_a_configuration_is_named_at_its_line(sightd, tmp_path):
    faulty = {
        "Raises": "def __init__(self, *_): {}['key']",
        "Paceless": "pace = 'fast'",
        "Bare": "Options = None",
        "Unknown": "@dataclass\n class Options: size: 'Missing' = 1",
        "Unfilled": "@dataclass\n class Options: count: logging.Logger = None",
        "Picky": "@dataclass\n class Options:\n  def __post_init__(self): 1 / 0",
    }
    code = "".join(f"class {name}(PlainSource):\n {body}\n" for name, body in faulty.items())
    code += "class Eager(JournalOutput):\n async def publish(self, message): pass\n"
    entries = "".join(f"{name} = odd:{name}\n" for name in [*faulty, "Absent"])
    add_package(tmp_path / "site", "odd", f"[sightd.sources]\n{entries}[sightd.outputs]\neager = odd:Eager\n", code)
    add_package(tmp_path / "site", "broken", "[sightd.sources]\nbroken = broken:X\nworse = no such thing\n", "def (")
    add_package(tmp_path / "site", "rival", "[sightd.outputs]\nsocket = rival:JournalOutput\n")
    cases = {
        "{source: 'plain:red', cuont: 3}": 'did you mean "count"?',
        "{source: 'plain:red', count: many}": "expected a whole number",
        "{source: 'plain:pink'}": "write plain:red or plain:green",
        "{source: plain}": "add a colon",
        "{source: 'raises:x'}": "the source \"Raises\" raised KeyError: 'key', at odd.py:3",
        "{source: 'paceless:x'}": '"pace" must be one of camera',
        "{source: 'bare:x'}": '"Options" must be a dataclass',
        "{source: 'unknown:x'}": "a type that cannot be found",
        "{source: 'unfilled:x', count: 1}": "a type that YAML cannot fill",
        "{source: 'picky:x'}": "ZeroDivisionError",
        "{source: 'absent:x'}": "cannot be imported: AttributeError",
        "{source: 'broken:x'}": "cannot be imported: SyntaxError",
        "{source: 'worse:x'}": "no such thing in the package broken",
    }
    cameras = "".join(f"  c{number}: {camera}\n" for number, camera in enumerate(cases))
    status, log, _ = sightd(f"cameras:\n{cameras}outputs:\n  journal:\n  eager:\n  socket:\n", "check")
    assert (status, "Traceback" in log) == (78, False), log
    outputs = [None, '"path" is missing', 'a plain method "publish"', "offered by the packages rival and sightd"]
    for line, problem in enumerate([*cases.values(), *outputs], 2):
        assert problem is None or re.search(rf"sightd.yaml:{line}: .*{re.escape(problem)}", log), (problem, log)


def test_the_pages_stage_makes_events_though_another_raises(sightd, tmp_path, toy_model):
    add_package(
        tmp_path / "site",
        "odd",
        "[sightd.stages]\nodd = odd:Odd\n",
        "class Odd(LyingStage):\n def process(self, _): 1 / 0\n",
    )
    config = FILES["sightd.yaml"].replace("{lying: on}", "{odd: on, lying: {label: red}}") + f"model: {toy_model}\n"
    status, log, messages = sightd(config.replace("count: 3", "count: 12, fps: 12"))
    assert (status, len(detections(messages))) == (0, 12), log
    lying = [(line["phase"], line.get("reason")) for line in messages if line.get("kind") == "lying"]
    assert lying == [("start", None)] * 16 + [("end", "ended")] * 16
    assert log.count("the stage raised ZeroDivisionError: division by zero, at odd.py:3") == 1


def test_a_stage_takes_the_place_of_the_one_that_it_replaces(installed, tmp_path):
    code = "class Odd(LyingStage):\n needs, replaces = (), 'track'\n"
    add_package(tmp_path / "site", "odd", "[sightd.stages]\nodd = odd:Odd\n", code)
    (tmp_path / "sightd.yaml").write_text(FILES["sightd.yaml"].replace("{lying: on}", "{lying: on, odd: on}"))
    done = run_with(installed, tmp_path, [*SIGHTD, "check", "--json", tmp_path / "sightd.yaml"])
    assert json.loads(done.stdout)["pipelines"] == {
        "wall": ["filter", "odd", "moved", "lying", "visits", "zones", "lines"]
    }


def test_a_stage_on_pictures_gets_what_it_needs_and_what_that_needs(installed, tmp_path):
    code = "class Odd(LyingStage):\n needs = ('second_look',)\n"
    add_package(tmp_path / "site", "odd", "[sightd.stages]\nodd = odd:Odd\n", code)
    (tmp_path / "sightd.yaml").write_text(FILES["sightd.yaml"].replace("{lying: on}", "{odd: on}"))
    done = run_with(installed, tmp_path, [*SIGHTD, "check", "--json", tmp_path / "sightd.yaml"])
    assert json.loads(done.stdout)["pipelines"]["wall"][:2] == ["motion", "second_look"]


def test_an_output_that_raises_stops_nothing_else(sightd, with_odd):
    body = "def publish(self, message): assert message['type'] == 'hello', 'full'\n async def close(self): 1 / 0"
    status, log, messages = sightd(with_odd("outputs", body))
    assert (status, len(detections(messages))) == (0, 3), log
    assert log.count("AssertionError: full") == 2, "once as the reason, and once in its traceback"
    assert '"odd" missed 5 message(s) in all' in log
    assert '"odd" did not close: ZeroDivisionError' in log


@pytest.mark.rig
@pytest.mark.parametrize(
    ("body", "reason"),
    [
        ("raise ConnectionResetError('x://me:secret@host')", "(ConnectionResetError: x://...)"),
        ("raise type('Own', (SightdError,), {})('unplugged')", "unplugged"),
        ("yield np.zeros((8, 8, 3), np.uint8)", "gave ndarray, not a frame"),
        ("yield frame_from_rgb(np.ones((8, 8, 3)))", "not uint8"),
    ],
)
def test_a_source_that_fails_takes_its_camera_offline_with_the_reason(sightd, with_odd, body, reason):
    status, log, messages = sightd(with_odd("sources", f"def frames(self): yield from super().frames(); {body}"))
    assert (status, messages[-1]["state"]) == (1, "offline"), log
    assert reason in messages[-1]["reason"]


@pytest.mark.rig
@pytest.mark.parametrize(
    ("group", "body", "status", "problem"),
    [
        ("backends", "import absent_module", 78, 'sightd.yaml:2: backend: the backend "odd" cannot be imported'),
        ("backends", "def compile(self, *_): 1 / 0", 1, "did not load on the backend odd: ZeroDivisionError"),
        ("backends", "def compile(self, *_): return TimedProgram(None)", 1, "'run'), 5 times in a row\n"),
        ("outputs", "def open(self): open('/')", 1, 'the output "odd" cannot open: IsADirectoryError'),
        ("outputs", "async def start(self, _): 1 / 0", 1, 'the output "odd" cannot start: ZeroDivisionError'),
    ],
)
def test_a_plugin_that_cannot_work_stops_the_daemon_with_the_reason(sightd, with_odd, group, body, status, problem):
    ended, log, _ = sightd(with_odd(group, body).replace("count: 3", "count: 9"))
    assert (ended, problem in log) == (status, True), log


@pytest.mark.rig
@pytest.mark.parametrize("command", ["check", "detect", "eval", "bench", "inspect"])
def test_a_command_names_the_plugin_that_raised(installed, with_odd, toy_model, tmp_path, command):
    (tmp_path / "sightd.yaml").write_text(with_odd("backends", "def refusals(self, *_): open('/')"))
    model, backend = ("--model", toy_model), ("--backend", "odd")
    arguments = {
        "check": ["check", tmp_path / "sightd.yaml"],
        "detect": ["detect", SAMPLES, *model, *backend],
        "eval": ["eval", SAMPLES, "--record", tmp_path / "run.json", *model, *backend],
        "bench": ["bench", toy_model, *backend],
        "inspect": ["models", "inspect", toy_model],
    }[command]
    done = run_with(installed, tmp_path, [*SIGHTD, *arguments])
    assert re.search(r"(package odd|odd: the backend) raised IsADirectory.*, at odd.py:3", done.stdout + done.stderr)
    assert (done.returncode, "Traceback" in done.stderr) == (int(command != "inspect"), False)


def test_a_head_that_raises_is_named_with_no_traceback(installed, toy_model, tmp_path):
    code = "class Odd(PeakHead):\n def decode(self, *_): 1 / 0\n"
    add_package(tmp_path / "site", "odd", "[sightd.heads]\nodd = odd:Odd\n", code)
    toy_model.write_text(toy_model.read_text() + "head: odd\n")
    done = run_with(installed, tmp_path, [*SIGHTD, "detect", SAMPLES, "--model", toy_model])
    expected = "sightd: a plugin of the package odd raised ZeroDivisionError: division by zero, at odd.py:3\n"
    assert (done.returncode, done.stderr.endswith(expected), "Traceback" in done.stderr) == (1, True, False)


@pytest.mark.rig
def test_workers_find_a_package_that_only_the_working_folder_holds(sightd, with_odd, tmp_path):
    config = with_odd("sources", "pass", tmp_path / "checkout")
    status, log, messages = sightd(config, program=(sys.executable, "-m", "sightd"), cwd=tmp_path / "checkout")
    assert (status, len(detections(messages))) == (0, 3), log


@pytest.mark.rig
def test_a_broken_package_spoils_no_configuration_that_does_not_name_it(sightd, tmp_path):
    entries = "".join(f"[sightd.{group}]\nbroken = broken:X\n" for group in (*BASES, "heads"))
    add_package(tmp_path / "site", "broken", entries, "raise SystemExit(3)")
    status, log, messages = sightd(FILES["sightd.yaml"])
    assert (status, len(detections(messages))) == (0, 3), log
