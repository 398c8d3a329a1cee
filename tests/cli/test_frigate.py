import json
import socket
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from PIL import Image

import sightd
from sightd.cli.main import main
from sightd.core.overlap import iou
from sightd.daemon.tools.frigate import request_timing
from sightd.daemon.tools.frigate.own_address import own_address
from sightd.imaging.pictures import read_picture
from sightd.plugins.sources import demo
from tests.support.daemon import write_config
from tests.support.needs import shared
from tests.support.outputs.recorders import TOY_RENAMES

CAMERA = {"source": demo.ADDRESS}


@pytest.fixture
def frigate(tmp_path, toy_model, capsys):
    def run(outputs, *arguments, cameras=None, status=0):
        write_config(tmp_path, toy_model, cameras or {}, outputs=outputs, backend="numpy")
        code, (output, errors) = main(["frigate", str(tmp_path / "sightd.yaml"), *arguments]), capsys.readouterr()
        assert code == status, errors
        return errors if status else json.loads(output) if "--json" in arguments else output

    return run


def slow_the_clock(monkeypatch, seconds):
    """Makes each inference seem to take the given time."""
    ticks = iter(range(1000))
    monkeypatch.setattr(request_timing, "time", SimpleNamespace(perf_counter=lambda: seconds * next(ticks)))


def test_it_prints_yaml_to_paste(frigate):
    text = frigate({"frigate": {"input_pixel_format": "bgr"}, "deepstack": {}})
    settings = yaml.safe_load(text)
    assert settings["detectors"]["sightd"].pop("request_timeout_ms") > 200
    assert settings == {
        "detectors": {"sightd": {"type": "zmq", "endpoint": "tcp://127.0.0.1:5555"}},
        "model": {
            "path": "/config/sightd",
            "width": 128,
            "height": 128,
            "input_tensor": "nhwc",
            "input_pixel_format": "bgr",
        },
    }
    assert "network_mode: host" in text
    assert 'has no "red", "green", "blue"' in text


def test_the_timeout_follows_the_speed_and_the_cameras(frigate, monkeypatch):
    outputs = {"frigate": {"rename": TOY_RENAMES}}
    slow_the_clock(monkeypatch, 0.5)
    alone = frigate(outputs, "--json")
    assert (alone["settings"]["detectors"]["sightd"]["request_timeout_ms"], alone["warnings"]) == (1200, [])
    shared = frigate(outputs, "--json", cameras={"a": CAMERA, "b": CAMERA | {"priority": 2}})
    assert (shared["inference_ms"], shared["wait_ms"], shared["timeout_ms"], shared["warnings"]) == (
        500,
        1500,
        4200,
        [],
    )
    slow_the_clock(monkeypatch, 4)
    slow = frigate(outputs, "--json", cameras={"a": CAMERA})
    assert slow["timeout_ms"] == 9000
    assert "wait only 5 s" in slow["warnings"][0]
    assert "max_wait to 8" in slow["warnings"][1]


def test_deepstack_gets_a_usable_address_and_the_label_map_but_not_the_key(frigate, tmp_path, monkeypatch):
    slow_the_clock(monkeypatch, 0.25)
    (tmp_path / "map.txt").write_text('0 Red\n2 truck\n5 no\n6 a: "b" #c\n')
    options = {"host": "0.0.0.0", "port": 81, "api_key": "sesame", "labelmap": "map.txt", "max_detections": 21}
    text = frigate({"deepstack": options})
    settings = yaml.safe_load(text)
    url = f"http://{own_address()}:81/v1/vision/detection"
    expected = {"type": "deepstack", "api_url": url, "api_timeout": 0.7, "api_key": "YOUR_API_KEY"}
    assert settings["detectors"]["sightd"] == expected
    assert settings["model"]["labelmap"] == {0: "red", 2: "truck", 5: "no", 6: 'a: "b" #c'}
    assert "restart Frigate" in text
    assert '"truck" up as "car"' in text
    assert "sesame" not in text + str(frigate({"deepstack": options, "frigate": {}}, "--json", "--output", "deepstack"))


def test_a_frigate_on_another_machine_gets_the_deepstack_form(frigate):
    remote = {"frigate": {"endpoint": "tcp://*:5555", "allow_unauthenticated": True}}
    both = remote | {"deepstack": {"host": "0.0.0.0", "api_key": "sesame"}}
    assert frigate(both, "--json")["settings"]["detectors"]["sightd"]["type"] == "deepstack"
    assert frigate(both, "--json", "--output", "frigate")["settings"]["detectors"]["sightd"]["type"] == "zmq"
    assert "add the output deepstack" in frigate(remote)


def filters_for(model, folder, capsys):
    write_config(folder, model, {}, outputs={"frigate": {}}, threads=1)
    assert main(["frigate", str(folder / "sightd.yaml")]) == 0
    return yaml.safe_load(capsys.readouterr().out).get("objects", {}).get("filters", {})


@pytest.mark.rig
@pytest.mark.parametrize("model", ["starter", "nanodet-plus-m-416"])
def test_most_people_that_the_model_finds_pass_the_printed_filters(model, shared_models, tmp_path, capsys):
    filters = filters_for(model, tmp_path, capsys)
    assert {"person", "car"} <= filters.keys()
    assert 0.4 <= filters["person"]["min_score"] < filters["person"]["threshold"] < 0.7

    detector, scores = sightd.Detector(model, threads=1), []
    for crop, box in people_as_frigate_crops_them():
        matches = [found for found in detector.detect(crop) if found.label == "person" and iou(found.box, box) > 0.5]
        scores += [found.score for found in matches[:1]]
    assert len(scores) > 50
    assert np.mean(np.array(scores) >= filters["person"]["threshold"]) > 0.7


def people_as_frigate_crops_them():
    truth = json.loads(shared("coco/instances.json").read_text())
    names = {image["id"]: image["file_name"] for image in truth["images"]}
    for person in truth["annotations"]:
        x, y, width, height = person["bbox"]
        if person["category_id"] == 1 and not person["iscrowd"] and height >= 80:
            photo = Image.fromarray(read_picture(shared("coco/images") / names[person["image_id"]]))
            side = max(320, int(1.35 * max(width, height)))
            left = int(max(0, min(x + (width - side) / 2, photo.width - side)))
            top = int(max(0, min(y + (height - side) / 2, photo.height - side)))
            crop = np.asarray(photo.crop((left, top, left + side, top + side)))
            yield crop, (x - left, y - top, x + width - left, y + height - top)


def test_the_address_is_this_machines():
    if (address := own_address()) != socket.gethostname():
        with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as unused:
            unused.bind((address, 0))
            assert unused.getsockname()[0] == address != "0.0.0.0"


def test_an_ipc_endpoint_comes_with_what_to_mount(frigate):
    advice = frigate({"frigate": {"endpoint": "ipc:///run/sightd/f.sock"}}, "--json")
    assert advice["settings"]["detectors"]["sightd"]["endpoint"] == "ipc:///run/sightd/f.sock"
    assert "mount the folder /run/sightd" in advice["notes"][0]


def test_it_says_what_to_add_or_to_fix(frigate):
    assert "frigate: {}" in frigate({"socket": {}}, cameras={"a": CAMERA}, status=78)
    assert "deepstack: {}" in frigate({"frigate": {}}, "--output", "deepstack", status=78)
    assert "outputs.frigate.labelmap: cannot read" in frigate({"frigate": {"labelmap": "gone.txt"}}, status=78)
