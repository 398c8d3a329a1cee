"""The command lines of the released manual."""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from sightd.cli.main import build_parser
from tests.compatibility.release import examples_in, json_lines
from tests.support.daemon import DEADLINE, SIGHTD
from tests.support.rtsp import rtsp_camera
from tests.support.toy import write_video

SHOWN = re.findall(
    r"(?m)^(?:\$ |sudo )?(?:/opt/sightd/bin/)?sightd (.*?) *(?:[#&>].*)?$",
    "".join(examples_in("sh", "console", "").values()),
)
# The options that the manual names in its tables and sentences.
ENGINE = "--size 416x256 --backend numpy --threads 2 --precision fp32 --gpu mali --gpu-memory 400 --gpu-tuning 5"
DESCRIBED = [
    "demo --seconds 3 --picture a.jpg --model yolov3",
    "init --source a --source b --force",
    "watch s.sock --wait 3 --reconnect --type event --camera a --label b --min-score 0.5 --rates --json",
    "check sightd.yaml --json",
    "events h.db --camera a --label b --zone c --line d --kind visit --since 2h --until 18:30 --limit 5 --json",
    f"detect a.jpg {ENGINE}",
    f"bench --runs 3 --layers {ENGINE}",
    f"eval yard --expect a.json --tolerance 0.05 --json {ENGINE}",
    "service install sightd.yaml --print",
    "service uninstall",
    "models list",
    "models pull yolov3 yolox-nano",
    "models convert a.cfg a.weights -o DIR --fp16",
]


def test_no_command_line_of_the_examples_is_overlooked():
    assert len(SHOWN) == 36


@pytest.mark.parametrize("line", sorted({*SHOWN, *DESCRIBED}))
def test_the_parser_accepts_the_line(line):
    assert callable(build_parser().parse_args(shlex.split(line)).handler)


@pytest.fixture
def run_shown(command):
    """Runs a line of the manual, with the stored model in place of one that would be downloaded."""

    def run(line):
        assert line in SHOWN
        return command(*shlex.split(line.replace("yolov3-tiny", "model/squares.yaml")))

    return run


def write_walk(path):
    pictures = [np.asarray(Image.open(picture)) for picture in sorted(Path("walk").iterdir())]
    write_video(path, pictures, rate=5, codec="libx264rgb", pixels="rgb24")


def test_detect(run_shown):
    shutil.copytree("walk", "holiday")
    write_walk("clip.mp4")
    messages = json_lines(run_shown("detect holiday/ clip.mp4 --model yolov3-tiny --threshold 0.5 --draw out --json"))
    assert [[found["label"] for found in message["detections"]] for message in messages] == [["red"]] * 34
    assert {"00.png", "16.png", "clip.mp4"} <= {path.name for path in Path("out").iterdir()}


def test_replay(run_shown):
    write_walk("evening.mp4")
    output = run_shown("replay sightd.yaml --source evening.mp4 --camera door --explain --draw evening-drawn.mp4")
    for event in ("arrived", "crossed line gate going right", "entered zone porch"):
        assert f"red #1 {event}" in output
    assert Path("evening-drawn.mp4").stat().st_size


def test_eval_against_a_record(run_shown):
    shutil.copytree("walk", "yard")
    run_shown("eval yard/ --model yolov3-tiny --backend numpy --record yard.json")
    assert "17" in run_shown("eval yard/ --model yolov3-tiny --expect yard.json")


def test_eval_against_annotations(run_shown):
    shutil.copytree("walk", "val2017")
    shutil.copy("truth.json", "instances_val2017.json")
    assert re.search(r"mAP@0.5\D+1\.0", run_shown("eval val2017/ instances_val2017.json --model yolov3-tiny"))


def test_convert_inspect_and_detect_with_a_card(run_shown):
    for suffix in (".cfg", ".weights", ".param"):
        shutil.copy(f"model/squares{suffix}", f"yolov3{suffix}")
    for like in ("", " --like yolov3.param"):
        run_shown(f"models convert yolov3.cfg yolov3.weights{like} -o DIR")
        assert Path("DIR/yolov3.bin").read_bytes() == Path("model/squares.bin").read_bytes()
        shutil.rmtree("DIR")

    Path("birds").mkdir()
    for suffix in (".param", ".bin", ".names"):
        shutil.copy(f"model/squares{suffix}", f"birds{suffix}")
    assert "yolov3" in run_shown("models inspect birds.param")
    Path("birds/birds.yaml").write_text(run_shown("models inspect birds.param --card"))
    Image.open("standing.png").save("garden.jpg", quality=100, subsampling=0)
    assert "blue" in run_shown("detect garden.jpg --model birds/birds.yaml")


def test_frigate(run_shown):
    Path("sightd.yaml").write_text("model: model/squares.yaml\noutputs: {frigate: }\n")
    assert "type: zmq\n    endpoint: tcp://127.0.0.1:5555\n" in run_shown("frigate sightd.yaml")


@pytest.mark.rig
def test_init(command):
    with rtsp_camera() as camera:
        command("init", "yard.yaml", "--source", camera.url.replace("//", "//viewer:secret@"))
    assert json_lines(command("check", "yard.yaml", "--json"))[0]["cameras"] == {"camera1": "rtsp"}


@pytest.mark.rig
def test_demo():
    assert "person" in subprocess.check_output([*SIGHTD, "demo"], text=True, timeout=DEADLINE)
    assert Path("sightd-demo.jpg").exists()
