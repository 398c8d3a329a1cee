import json
import re
import subprocess

import numpy as np
import pytest
from PIL import Image

from sightd.cli.main import main
from sightd.imaging.pictures import read_picture
from sightd.imaging.video import read_video
from tests.support.daemon import SIGHTD
from tests.support.needs import all_backends, native
from tests.support.toy import cell_box, scene, seen, write_video


@pytest.fixture
def sightd(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def sightd(*arguments, status=0):
        """Returns standard output, parsed if it is JSON, and standard error."""
        assert main(list(map(str, arguments))) == status
        out, err = capsys.readouterr()
        return [json.loads(line) for line in out.splitlines()] if "--json" in arguments else out, err

    return sightd


@pytest.fixture
def media(tmp_path):
    (tmp_path / "shots").mkdir()
    Image.fromarray(scene("red")).save(tmp_path / "à b.png")
    Image.fromarray(scene("blue")).save(tmp_path / "shots/à b.png")
    write_video(tmp_path / "clip.mov", [np.rot90(scene("green"), -1).copy()] * 3, rotation=90)
    return "à b.png", "shots", "clip.mov"


def test_detect_prints_one_message_for_each_picture_and_frame(sightd, toy_model, media):
    messages, _ = sightd("detect", *media, "--model", toy_model, "--json")
    assert [(message["camera"], message["seq"], message["frame"], seen(message)) for message in messages] == [
        ("à b.png", 1, 0, [("red", cell_box())]),
        ("shots/à b.png", 2, 0, [("blue", cell_box())]),
        *(("clip.mov", 3 + frame, frame, [("green", cell_box())]) for frame in range(3)),
    ]
    assert sightd("detect", media[0], "--model", toy_model)[0] == "à b.png: red 1.00 [64 64 128 96]\n"
    assert sightd("detect", media[0], "--model", toy_model, "--threshold", 1)[0] == "à b.png: nothing\n"


def test_draw_overwrites_neither_an_input_nor_another_result(sightd, toy_model, media, tmp_path):
    sightd("detect", *media, "--model", toy_model, "--draw", ".")
    np.testing.assert_array_equal(read_picture(tmp_path / "à b.png"), scene("red"))
    for name, label in (("à b-2.png", "red"), ("à b-3.png", "blue")):
        changed = (read_picture(tmp_path / name) != scene(label)).any(axis=2)
        assert changed[80, 64]
        assert not changed[80, 96]
    assert [timed.frame.format.upright_size for timed in read_video(tmp_path / "clip.mp4")] == [(256, 128)] * 3


def test_a_bad_file_is_reported_and_the_others_still_run(sightd, toy_model, media, tmp_path):
    (tmp_path / "bad.jpg").write_text("junk")
    messages, errors = sightd("detect", "bad.jpg", "gone.mp4", media[0], "--model", toy_model, "--json", status=1)
    assert [message["camera"] for message in messages] == [media[0]]
    assert "bad.jpg is not a picture" in errors
    assert "gone.mp4: No such file" in errors


def test_check(sightd, toy_model, media, tmp_path):
    config = tmp_path / "door.yaml"
    config.write_text("model: toy/toy.yaml\nbackend: numpy\ncameras:\n  door:\n    source: clip.mov\n")
    assert sightd("check", "door.yaml")[0] == "door.yaml is valid: toy loads on numpy; cameras: door (video)\n"

    config.write_text(config.read_text() + "    treshold: 0.5\n")
    for command in ("check", "run"):
        error = 'door.yaml:6: cameras.door.treshold: unknown key; did you mean "threshold"?\n'
        assert sightd(command, "door.yaml", status=78) == ("", error)

    config.write_text("model: yolov3\ncameras: {door: {source: clip.mov}}\n")
    assert "will be downloaded" in sightd("check", "door.yaml")[0]


@pytest.mark.parametrize(
    ("line", "problem"),
    [
        ("size: 16x16", "size: .*larger than its 3x16x16 input"),
        ("precision: fp16", "precision: .*no fp16"),
        ("  yard: {source: door.yaml}", "cameras.yard.source: .*door.yaml (is not a video|holds no video)"),
    ],
)
def test_check_blames_the_right_line_for_what_shows_only_on_loading(sightd, toy_model, media, tmp_path, line, problem):
    (tmp_path / "door.yaml").write_text(f"model: toy/toy.yaml\ncameras:\n  door: {{source: clip.mov}}\n{line}\n")
    assert re.match(f"door.yaml:4: {problem}", sightd("check", "door.yaml", status=78)[1])


def test_bench_seeds_a_graph_that_has_no_weights(sightd, toy_model):
    param = toy_model.with_suffix(".param")
    (result,), _ = sightd("bench", param, "--json", "--runs", 3, "--size", "64x32", "--backend", "numpy")
    assert (result["seeded"], result["size"], result["backend"], result["runs"]) == (False, [64, 32], "numpy", 3)
    assert 0 < result["min_ms"] <= result["median_ms"] <= result["max_ms"]
    toy_model.with_suffix(".bin").unlink()
    assert "with seeded weights" in sightd("bench", param)[0]


def test_bench_shows_each_layers_kernel_and_share_of_the_peak(sightd):
    (result,), _ = sightd("bench", "--layers", "--json", "--runs", 2, "--backend", native())
    convolutions = [row for row in result["layers"] if row["weight_bytes"]]
    assert len(convolutions) > 10
    assert all(row["kernel"].endswith(result["backend"]) and row["ms"] > 0 < row["peak_share"] for row in convolutions)
    assert sum(row["weight_bytes"] for row in convolutions) > 2 * 984_714
    assert "% of peak" in sightd("bench", "--layers", "--runs", 1)[0]
    assert "cannot time its layers" in sightd("bench", "--layers", "--backend", "numpy", status=1)[1]


def test_inspect(sightd, toy_model):
    (facts,), _ = sightd("models", "inspect", toy_model, "--json")
    assert (facts["parameters"], facts["operations"]) == (8 * 3 * 1024 + 8, 2 * 8 * 3 * 128 * 128)
    assert "grid (8, 2, 3)" in sightd("models", "inspect", toy_model, "--size", "96x64")[0]


def test_inspect_says_which_backends_run_a_model_and_why_the_others_do_not(sightd, toy_model):
    (facts,), _ = sightd("models", "inspect", toy_model, "--json")
    running = {name for name, reasons in facts["backends"].items() if not reasons}
    assert running - {"native", "opencl"} == set(all_backends()) - {"opencl"}
    # No CPU has both.
    name = "neon" if facts["backends"]["neon"] else "avx2"
    assert f"not {name}: {facts['backends'][name][0]}" in sightd("models", "inspect", toy_model)[0]


def test_list_and_pull(sightd, shared_models, monkeypatch):
    monkeypatch.delenv("SIGHTD_MODEL_PATH")
    monkeypatch.setenv("SIGHTD_MODEL_MIRROR", shared_models.as_uri())
    listed = sightd("models", "list")[0]
    assert listed.count("not pulled") == 10
    assert re.search(r"\nfastestdet +352x352 +0.5 MB +0.24 +0.42 +0.45 +0.42 +0.32 +BSD-3-Clause ", listed)
    sightd("models", "pull", "yolo-fastest-1.1", "yolox-nano")
    assert [model["name"] for model in sightd("models", "list", "--json")[0] if model["folder"]] == [
        "starter",
        "yolo-fastest-1.1",
        "yolox-nano",
    ]
    assert 'did you mean "yolov3"' in sightd("models", "pull", "yolov3.", status=1)[1]


@pytest.mark.parametrize(
    "arguments",
    [
        [],
        ["models"],
        ["detect"],
        ["detect", "a.png", "--model", "m", "--threshold", "0,5"],
        ["bench", "m", "--size", "big"],
    ],
)
def test_wrong_usage_exits_with_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_a_closed_pipe_ends_the_command_quietly():
    with subprocess.Popen([*SIGHTD, "models", "list"], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""


def test_output_that_cannot_be_written_is_a_clear_failure():
    with open("/dev/full", "w") as full:
        done = subprocess.run([*SIGHTD, "models", "list"], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (1, "sightd: stopped early: No space left on device\n")
