"""Runtimes of other packages: the ONNX Runtime example of docs/runtimes.md, and one with a pretended device."""

import json
import os
import subprocess
import sys

import pytest

import sightd
from sightd.cli.main import main
from sightd.daemon.tools.service.devices import device_access
from sightd.models.cards.resolve import resolve_card
from sightd.plugins.registry import RUNTIMES
from sightd.plugins.sources.demo import SAMPLES
from tests.plugins.test_outside_plugins import files_of, write_wheel
from tests.support.building import pip
from tests.support.daemon import DEADLINE, SIGHTD, running_daemon
from tests.support.needs import shared
from tests.support.toy import cell_box, scene, seen, write_video

FILES = files_of("runtimes.md")
NPU = '''
import fcntl
from dataclasses import dataclass

import numpy as np

from sightd.plugins.protocols import Blob, RuntimeInput


class Npu:
    """Finds the toy scenes' squares in bytes with the channels last. Like a real device, it serves one process."""

    devices = ("/dev/nul*",)
    input = RuntimeInput((64, 128, 3), "uint8", "hwc")
    outputs = [Blob("grid", (4, 4, 8), 2)]

    @dataclass(frozen=True)
    class Options:
        flatten: bool = False

    def __init__(self, path, options, threads):
        self.options, self.device = options, open(__file__)
        fcntl.flock(self.device, fcntl.LOCK_EX | fcntl.LOCK_NB)
        self.certainty = float(path.read_text())

    def run(self, image):
        assert (image.dtype, image.flags.c_contiguous) == (np.uint8, True)
        grid, means = np.zeros((4, 4, 8)), image.reshape(4, 16, 4, 32, 3).mean(axis=(1, 3))
        grid[..., 4], grid[..., 5:] = self.certainty, (means - 200) / 2
        return {"grid": grid.ravel() if self.options.flatten else grid}
'''
CARD = """\
runtime: npu
graph: toy.npu
size: 128x64
head: yolov3
anchors: [[32, 16]]
colour: rgb
labels: [red, green, blue]
"""


@pytest.fixture
def card(tmp_path, monkeypatch):
    """Installs the pretended runtime, for this process and its children."""
    (info := tmp_path / "site/npu-1.dist-info").mkdir(parents=True)
    (info / "METADATA").write_text("Metadata-Version: 2.1\nName: npu\nVersion: 1\n")
    (info / "entry_points.txt").write_text("[sightd.runtimes]\nnpu = npu:Npu\n")
    (info.parent / "npu.py").write_text(NPU)
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.setenv("PYTHONPATH", str(info.parent), prepend=os.pathsep)
    vars(RUNTIMES).pop("_entries", None)
    (tmp_path / "toy.npu").write_text("20")
    (tmp_path / "toy.yaml").write_text(CARD)
    yield tmp_path / "toy.yaml"
    vars(RUNTIMES).pop("_entries", None)
    sys.modules.pop("npu", None)


@pytest.mark.parametrize("labels", ["red, green, blue", "background, red, green, blue"])
def test_a_runtime_gets_the_input_that_it_declares(card, labels):
    card.write_text(CARD.replace("red, green, blue", labels))
    detector = sightd.Detector(card)
    assert [(found.label, list(found.box)) for found in detector.detect(scene("blue"))] == [("blue", cell_box())]
    assert detector.backend == "npu"


@pytest.mark.parametrize(
    ("old", "new", "pattern"),
    [
        ("runtime: npu", "runtime: npo", r'toy\.yaml:1: runtime: unknown runtime "npo"; .*npu'),
        ("toy.npu", "gone.npu", r"toy\.yaml:2: graph: cannot read .*gone\.npu"),
        ("toy.npu", "toy.yaml", r'the runtime "npu" cannot load .*toy\.yaml: ValueError: .*npu\.py:\d+'),
        ("size: 128x64", "", '"size" is missing'),
        ("size: 128x64", "size: 64x128", "toy takes 128x64"),
        ("head: yolov3", "", '"head" is missing'),
        ("colour: rgb", "", 'needs a card that states "colour", .* no label for what the built-in photos show'),
        ("colour: rgb", "colour: grey", "reads 3 channels"),
        ("colour: rgb", "colour: rgb\nresize: crop", "is for classifiers"),
        ("colour: rgb", "colour: rgb\nflaten: true", 'did you mean "flatten"'),
        ("colour: rgb", "colour: rgb\nflatten: true", r"declares the output grid \(4, 4, 8\), but gave \(128,\)"),
        (", blue", "", "give 3 labels"),
    ],
)
def test_a_card_that_does_not_fit_its_runtime_says_why(card, old, new, pattern):
    card.write_text(CARD.replace(old, new))
    with pytest.raises(sightd.SightdError, match=pattern):
        sightd.Detector(card).detect(scene())


def test_a_missing_device_is_named(card, monkeypatch):
    monkeypatch.setattr(RUNTIMES.load("npu"), "devices", ("/dev/no-such-npu*",))
    card.with_suffix(".npu").write_text("")
    with pytest.raises(sightd.SightdError, match=r"cannot load .*there is no /dev/no-such-npu\*"):
        sightd.Detector(card)


def test_the_unit_opens_the_runtimes_devices(card, tmp_path, capsys):
    (tmp_path / "sightd.yaml").write_text("model: toy.yaml\ncameras: {door: {source: 'demo:photos'}}\n")
    for path in (tmp_path, *tmp_path.rglob("*")):
        path.chmod(0o755)
    assert main(["service", "install", "--print", str(tmp_path / "sightd.yaml")]) == 0
    assert '\nDeviceAllow="/dev/null" rw\n' in capsys.readouterr().out


def test_the_service_joins_a_devices_group_but_never_roots(card, tmp_path, monkeypatch):
    if os.geteuid():
        pytest.skip("needs root")
    (node := tmp_path / "npu0").touch(0o600)
    monkeypatch.setattr("sightd.daemon.tools.service.devices.device_nodes", lambda _: [str(node)])
    node.chmod(0o660)
    with pytest.raises(sightd.SightdError, match=r"could not open .*npu0.*udev rule"):
        device_access([resolve_card(card)])
    os.chown(node, 0, 1)
    assert device_access([resolve_card(card)]) == ((str(node),), ("daemon",))


@pytest.mark.rig
def test_a_reload_hands_over_a_device_that_serves_one_process(card, tmp_path):
    video = write_video(tmp_path / "door.mp4", [scene()] * 5)
    camera = {"source": video, "loop": True, "labels": ["red"]}
    with running_daemon(tmp_path, card, {"door": camera}, pipeline={"motion": "off"}) as daemon:

        def expect_score(score):
            found = (message["detections"] for message in daemon.messages() if message["type"] == "detections")
            assert any(boxes and boxes[0]["score"] == pytest.approx(score, abs=0.01) for boxes in found), daemon.log

        expect_score(1)
        card.with_suffix(".npu").write_text("damaged")
        assert "the reload failed" in daemon.reload()
        seq = daemon.hello()["seq"]
        assert any(message.get("detections") and message["seq"] > seq for message in daemon.messages()), daemon.log
        card.with_suffix(".npu").write_text("1")
        assert "toy runs on npu" in daemon.reload()
        expect_score(0.73)
        assert len(daemon.workers("inference")) == 1


@pytest.mark.rig
def test_the_doctor_lists_the_runtimes_devices(card, tmp_path, monkeypatch):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    assert "\nRuntimes\n  npu: /dev/null\n" in subprocess.check_output([*SIGHTD, "doctor"], text=True, timeout=DEADLINE)


@pytest.mark.rig
def test_the_manuals_example_runs_in_detect_eval_and_the_daemon(tmp_path, monkeypatch):
    pip("install", "--no-index", "--no-deps", "--target", tmp_path / "site", write_wheel(tmp_path, FILES))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)
    (tmp_path / "yolox-nano.onnx").symlink_to(shared("onnx/yolox-nano.onnx"))
    (card := tmp_path / "yolox.yaml").write_text(FILES["yolox.yaml"])

    def run(*arguments):
        command = [*SIGHTD, *arguments, "--model", card, "--threads", "1", "--json"]
        return json.loads(subprocess.check_output(command, timeout=DEADLINE))

    with running_daemon(tmp_path, card, {"door": {"source": "demo:photos", "loop": True}}) as daemon:
        assert daemon.expect("hello")["backend"] == "ort"
        assert daemon.expect("event")["label"] == "person"
        with open(f"/proc/{daemon.process.pid}/maps") as libraries:
            assert "onnxruntime" not in libraries.read()
    assert seen(run("detect", SAMPLES / "camera.jpg"))[0] == ("person", pytest.approx([0, 51, 235, 395], abs=12))
    # ONNX Runtime's own score, with OpenCV's resize, is 0.457.
    assert run("eval", shared("coco/images"), shared("coco/instances.json"))["map50"] == pytest.approx(0.457, abs=0.015)
