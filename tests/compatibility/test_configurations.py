"""Every YAML example and every key of the released manual."""

import re
import subprocess
import textwrap
from pathlib import Path

import pytest
import yaml

from tests.compatibility.release import EXAMPLES, RELEASED, examples_in, json_lines
from tests.support.daemon import DEADLINE, SIGHTD

CAMERA = "cameras: {door: {source: picamera2:0, zones: {porch: [[0, 0], [1, 0], [1, 1]]}}}\n"
# These are for Home Assistant and Prometheus.
OTHER_PROGRAMS = {"home-assistant.md:43", "web.md:107"}
# These have tests of their own: a card, a pipeline with a plugin's stage, and the plugins' configuration.
TESTED_APART = {"models.md:67", "events.md:43", "plugins.md:138"}
KEYS = yaml.safe_load((RELEASED / "keys.yaml").read_text())
ADDRESSES = {
    "demo": "demo:photos",
    "folder": "walk",
    "mjpeg": "http://127.0.0.1/",
    "picamera2": "picamera2:0",
    "rtsp": "rtsp://127.0.0.1/",
    "v4l2": "/dev/video0",
    "video": "clip.mp4",
}


def completed(place):
    """The example, with what its page leaves to the reader."""
    text = EXAMPLES[place].text
    if place == "web.md:38":
        text = f"outputs:\n{text}"
    if place == "rules.md:6":
        # The release refused this one too, since its built-in model has no label "dog" or "car".
        text = f"model: yolov3-tiny\n{text}"
    return text if re.search("(?m)^(cameras|  frigate):", text) else CAMERA + text


@pytest.mark.parametrize("place", sorted(examples_in("yaml").keys() - OTHER_PROGRAMS - TESTED_APART))
def test_check_accepts_the_example(place, command, folder, monkeypatch):
    for variable in ("MQTT_PASSWORD", "DETECTOR_KEY", "SIGHTD_TOKEN"):
        monkeypatch.setenv(variable, "0123456789abcdef0123456789abcdef")
    Path("yard").write_text("secret\n")
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(folder))
    Path("example.yaml").write_text(text := completed(place))

    (summary,) = json_lines(command("check", "example.yaml", "--json"))
    written = yaml.safe_load(text)
    assert list(summary["cameras"]) == list(written.get("cameras", []))
    assert summary["outputs"] == list(written.get("outputs", ["socket"]))
    assert summary["model"] == written.get("model", "starter")


@pytest.mark.usefixtures("example_plugins")
def test_the_pipeline_example_gives_the_stages_that_its_comments_promise():
    Path("example.yaml").write_text(EXAMPLES["events.md:43"].text)
    output = subprocess.check_output([*SIGHTD, "check", "example.yaml", "--json"], text=True, timeout=DEADLINE)
    assert json_lines(output)[0]["pipelines"] == {"door": ["filter", "track", "zones"], "raw": []}


def test_the_card_example_describes_a_model(command):
    head = "[convolutional]\nfilters=21\nsize=1\nactivation=linear\n"
    grids = f"[maxpool]\nsize=16\nstride=16\n[maxpool]\nsize=2\nstride=2\n{head}[route]\nlayers=0\n{head}"
    Path("birds.cfg").write_text(f"[net]\nwidth=64\nheight=64\nchannels=3\n{grids}")
    Path("birds.weights").write_bytes(bytes([0, 0, 0, 0, 2]).ljust(20 + 2 * 21 * 4 * 4, b"\0"))
    command("models", "convert", "birds.cfg", "birds.weights", "-o", ".")
    Path("birds.yaml").write_text(text := EXAMPLES["models.md:67"].text)
    found = yaml.safe_load(command("models", "inspect", "birds.yaml", "--card"))
    for key in ("size", "resize", "labels", "anchors"):
        assert found[key] == yaml.safe_load(text)[key]


@pytest.mark.parametrize(("group", "name"), [(group, name) for group in KEYS for name in KEYS[group]])
def test_each_plugin_still_has_its_keys(group, name, command):
    """Only the misspelt key may be unknown. That the others have no value is another error."""
    Path("clip.mp4").touch()
    keys = "".join(f"{key}:\n" for key in [*KEYS[group][name], "misspelt"])
    start = {
        "sources": f"cameras:\n  door:\n    source: {ADDRESSES.get(name)}\n",
        "stages": f"{CAMERA}pipeline:\n  {name}:\n",
        "outputs": f"{CAMERA}outputs:\n  {name}:\n",
    }[group]
    Path("example.yaml").write_text(start + textwrap.indent(keys, "    "))
    assert re.findall(r"(\w+): unknown key", command("check", "example.yaml", status=78)) == ["misspelt"]


def test_the_top_level_and_a_camera_still_have_their_keys(command):
    Path("example.yaml").write_text("""
        version: 1
        model: model/squares.yaml
        size: [128, 64]
        backend: numpy
        threads: 1
        precision: fp32
        gpu: none
        gpu_memory: 100
        gpu_tuning: 0
        cameras:
          door: {source: walk, fps: 5, threshold: 0.5, labels: [red], model: model/squares.yaml, priority: 2,
                 max_age: 1, timeout: 9, frozen_after: 0}
    """)
    assert json_lines(command("check", "example.yaml", "--json"))[0]["backend"] == "numpy"
