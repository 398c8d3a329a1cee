"""The Python examples, the public names and the example plugins of the released manual."""

import importlib
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import sightd
from tests.compatibility.release import EXAMPLES, daemon_running, json_lines
from tests.support.daemon import DEADLINE, SIGHTD

NAMES = {
    "sightd": "subscribe Detector Detection load_network Network SightdError",
    "sightd.imaging.frames": "frame_from_rgb",
    "sightd.imaging.channels": "channels_of",
    "sightd.plugins.protocols": "Source Offer Head Blob Candidates Stage Scene Sighting Track CameraRules Output",
    "sightd.backends.protocols": "Backend Program CompileOptions",
}
# Added to the example stage, to read and call each member that plugins.md lists.
PROBING_STAGE = """
class LyingStage(LyingStage):
    least_score = 0.1

    def __init__(self, options, camera):
        super().__init__(options, camera)
        assert (camera.name, camera.threshold_for("red")) == ("door", 0.4)
        assert (len(camera.zones["porch"].points), len(camera.lines["gate"].points)) == (4, 2)

    def prepare(self, scene):
        self.is_prepared = True

    def process(self, scene):
        from sightd.imaging.channels import channels_of

        assert self.is_prepared and tuple(scene.size) == (128, 64) and len(channels_of(scene.frame)) == 3
        scene.time, scene.motion, scene.skipped, scene.last_boxes, scene.new_track_id, scene.reject
        scene.remark("probe", "it ran")
        for found in scene.sightings:
            found.label, found.class_id, found.score, found.box, found.zones, found.track, found.weak
        super().process(scene)
        for track in scene.tracks:
            track.id, track.class_id, track.score, track.first_seen, track.last_seen
            scene.events.note("probed", track)
"""


@pytest.mark.parametrize("module", NAMES)
def test_each_documented_name_can_be_imported(module):
    assert [name for name in NAMES[module].split() if not hasattr(importlib.import_module(module), name)] == []


def run_example(place, replacements=(), **variables):
    """Returns the example's variables. The stored model stands in for one that would be downloaded."""
    code = EXAMPLES[place].text
    for old, new in [('"yolov3-tiny"', '"model/squares.yaml"'), ('"yolov3"', '"model/squares.yaml"'), *replacements]:
        code = code.replace(old, new)
    variables |= {"sightd": sightd, "rgb": np.asarray(Image.open("standing.png"))}
    exec(code, variables)
    return variables


def test_the_detector_example(capsys):
    variables = run_example("python.md:27")
    assert capsys.readouterr().out.startswith("blue 2 0.88")
    assert isinstance(variables["found"], sightd.Detection)
    assert variables["found"].box == pytest.approx((20, 12, 52, 44), abs=0.1)
    assert list(variables["detector"].labels) == ["red", "green", "blue"]


def test_the_network_example():
    for suffix in (".param", ".bin"):
        shutil.copy(f"model/squares{suffix}", f"m{suffix}")
    variables = run_example("python.md:41", image=np.zeros((3, 256, 416), np.float32))
    assert variables["net"].size == (416, 256)
    assert variables["blobs"]["conv_0"].shape == (8, 32, 52)
    assert variables["blobs"]["conv_0"][:, 0, 0].tolist() == [0, 0, 0, 0, -38, -10, -10, -10]


def test_the_gpu_examples_keywords_are_accepted():
    variables = run_example("python.md:58", [('backend="opencl"', 'backend="numpy"')])
    assert variables["detector"].backend == "numpy"


def test_the_subscribe_examples_and_watch(capsys):
    """Each is given the test's socket, and leaves its loop at the first message."""
    with daemon_running():
        next(iter(sightd.subscribe("s.sock", wait=DEADLINE)))
        run_example("README.md:47", [("subscribe()", 'subscribe("s.sock")'), ("(message)", "(message); break")])
        assert "'type': 'hello'" in capsys.readouterr().out
        variables = run_example("python.md:8", [("path=None", 'path="s.sock"'), ("...", "break")])
        assert variables["message"]["type"] == "hello"
        watch = subprocess.Popen([*SIGHTD, "watch", "s.sock", "--type", "event", "--json"], stdout=subprocess.PIPE)
        assert json_lines(watch.stdout.readline())[0]["type"] == "hello"
    watch.communicate(timeout=DEADLINE)
    assert watch.returncode == 0


def run_to_the_end(config):
    """The daemon's log, and what the example output wrote."""
    Path("sightd.yaml").write_text(config)
    done = subprocess.run([*SIGHTD, "run", "sightd.yaml"], capture_output=True, text=True, timeout=DEADLINE)
    assert done.returncode == 0, done.stderr
    return done.stderr, json_lines(Path("seen.jsonl").read_text())


@pytest.mark.usefixtures("example_plugins")
def test_the_example_plugins_run_from_their_configuration():
    log, messages = run_to_the_end(EXAMPLES["plugins.md:138"].text)
    assert (messages[0]["type"], messages[0]["backend"]) == ("hello", "timed")
    frames = [(message["frame"], message["width"]) for message in messages if message["type"] == "detections"]
    assert frames == [(0, 320), (1, 320), (2, 320)]
    assert "the network took" in log
    assert "warning" not in log
    assert "error" not in log


@pytest.mark.usefixtures("example_plugins")
def test_the_example_head_and_stage_make_events():
    with Path("site/sightd_example.py").open("a") as module:
        module.write(PROBING_STAGE)
    Path("peak.yaml").write_text(
        "{graph: model/squares.param, head: peak, first_channel: 5, labels: [red, green, blue]}"
    )
    log, messages = run_to_the_end("""
        model: peak.yaml
        cameras:
          door: {source: walk, fps: 10, zones: {porch: [[0,0], [1,0], [1,1], [0,1]]}, lines: {gate: [[0, 0], [1, 1]]}}
        pipeline: {lying: {label: red}}
        outputs: {journal: {path: seen.jsonl}}
    """)
    events = [(message["kind"], message["phase"]) for message in messages if message["type"] == "event"]
    assert [phase for kind, phase in events if kind == "lying"] == ["start", "end"], log
    assert ("probed", "instant") in events, log
