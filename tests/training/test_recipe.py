"""The recipe on the CPU, for a few steps."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import sightd
from sightd.plugins.sources.demo import SAMPLES
from tests.support.building import run
from tests.support.engine.graphs import write_pair
from tests.support.engine.oracle import assert_close, load_in_fp32, random_image, run_ncnn
from tests.support.needs import ROOT, shared
from tests.support.toy import LABELS
from training.data import read_dataset

pytestmark = pytest.mark.rig

LABEL_GROUPS = {"warm": ("red",), "cool": ("green", "blue")}


@pytest.fixture
def torch():
    return pytest.importorskip("torch", reason='needs PyTorch: pip install ".[train]"')


@pytest.fixture
def pictures(torch, squares):
    from training.pictures import load_pictures

    return load_pictures(read_dataset(*squares, LABEL_GROUPS), 64, torch.device("cpu"))


def test_boxes_follow_their_objects_through_the_mosaic(torch, pictures):
    from training import augment

    torch.manual_seed(0)
    pictures = pictures._replace(turn_share=torch.full_like(pictures.turn_share, 0.3))
    layout, low, high = augment._draw_layout(pictures, 24, torch.tensor(0.7))
    boxes, categories = augment._place_boxes(pictures, layout, low, high)
    images = augment._paste(pictures.pixels, layout)[0]
    shares = []
    for image, slot in (categories >= 0).nonzero().tolist():
        left, top, right, bottom = (boxes[image, slot] * images.shape[-1]).round().int().tolist()
        shares.append(images[image, categories[image, slot], top:bottom, left:right].mean().item())
    assert len(shares) > 20
    assert not layout.ordinary.all()
    assert np.mean(shares) > 0.88
    assert min(shares) > 0.5


def test_a_rendered_object_fills_its_box_and_stays_in_the_picture(torch):
    from training.cars import render_cars

    torch.manual_seed(0)
    images, boxes, is_car = render_cars(torch.rand(12, 3, 48, 48))
    assert images.isfinite().all()
    assert 0 < is_car.sum() < 12
    assert ((boxes[:, :2] < 0.5) & (boxes[:, 2:] > 0.5)).all()
    assert 0.2 < (boxes[is_car, 2:] - boxes[is_car, :2]).mean() < 0.8


def test_the_teacher_computes_what_ncnn_does_and_scores_the_students_classes(torch):
    from training.network import SIZE
    from training.teacher import Teacher

    param = shared("models/nanodet-plus-m-416/nanodet-plus-m-416.param")
    teacher = Teacher(param, [("dog", "cat"), ("person",), ("wombat",)])
    rgb = np.asarray(Image.open(SAMPLES / "camera.jpg").convert("RGB").resize((448, 448)), np.float32)
    image = torch.from_numpy(rgb).permute(2, 0, 1)[None] / 255
    bgr = (rgb[..., ::-1] - np.float32([103.53, 116.28, 123.675])) * np.float32([0.017429, 0.017507, 0.017125])
    expected = run_ncnn(param, param.with_suffix(".bin"), bgr.transpose(2, 0, 1).copy(), ["1466"])["1466"]
    np.testing.assert_allclose(teacher.run(image)[0][1][0], expected, atol=0.02)

    soft = teacher(image)
    cell, best = divmod(soft.scores[0].argmax().item(), 3)
    assert (best, soft.known.tolist()) == (1, [1, 1, 0])
    assert (soft.boxes[0, cell] / SIZE).tolist() == pytest.approx([0, 0.125, 0.64, 1], abs=0.08)


def test_a_resumed_run_ends_where_an_unbroken_one_does(torch, squares, pictures, tmp_path):
    from training.checkpoint import read_checkpoint
    from training.network import Network
    from training.teacher import Teacher
    from training.trainer import Trainer

    dataset = read_dataset(*squares, LABEL_GROUPS)
    teacher = Teacher(shared("models/nanodet-plus-m-416/nanodet-plus-m-416.param"), dataset.classes)

    def trainer(seed):
        torch.manual_seed(seed)
        return Trainer(Network(len(dataset.classes)), dataset, pictures, teacher, batch=2, steps=4)

    unbroken = trainer(0)
    for step in range(4):
        unbroken.advance()
        unbroken.save(tmp_path / f"{step}.pt")
    resumed = trainer(1)
    resumed.resume(read_checkpoint(tmp_path / "1.pt"))
    while resumed.step < 4:
        resumed.advance()
    resumed.save(tmp_path / "resumed.pt")

    halfway, expected, found = (read_checkpoint(tmp_path / f"{name}.pt")["average"] for name in (1, 3, "resumed"))
    assert all(torch.equal(found[name], values) for name, values in expected.items())
    assert not torch.equal(halfway["heads.0.2.weight"], expected["heads.0.2.weight"])


def test_own_data_goes_through_training_and_export_into_sightd_and_ncnn(torch, squares, tmp_path):
    checkpoint, card = tmp_path / "run.pt", tmp_path / "out/squares.yaml"
    labels = [f"--label={label}" for label in LABELS]
    run(
        sys.executable,
        "-m",
        "training.train",
        *squares,
        *labels,
        f"--checkpoint={checkpoint}",
        "--steps=3",
        "--batch=2",
        cwd=ROOT,
    )
    run(sys.executable, "-m", "training.export", checkpoint, card, cwd=ROOT)
    assert sightd.Detector(card).labels == LABELS

    image, pair = abs(random_image((3, 96, 160))), (card.with_suffix(".param"), card.with_suffix(".bin"))
    found = load_in_fp32(*pair, size=(160, 96)).run(image)
    assert_close(found, run_ncnn(*pair, image, found))


def test_the_exported_graph_computes_what_pytorch_does(torch, tmp_path):
    from training.export import to_graph
    from training.network import Network

    torch.manual_seed(0)
    network, image = Network(classes=5), abs(random_image((3, 96, 160)))
    with torch.no_grad():
        # Batch norm gets real statistics and the heads lose their priors, or the biases would drown the signal.
        for module in network.modules():
            if isinstance(module, torch.nn.BatchNorm2d):
                module.momentum = 1
                module.bias.normal_(0, 0.2)
        for *_, last in network.heads:
            last.bias.normal_(0, 0.01)
        network(torch.rand(4, 3, 96, 160))
        grids = network.eval()(torch.from_numpy(image)[None])[0]
    network.keep_classes(2)
    found = load_in_fp32(*write_pair(to_graph(network), tmp_path), size=(160, 96)).run(image)
    assert_close(
        found, {name: np.delete(grid[0].numpy(), [2, 3, 4], 0) for name, grid in zip(found, grids, strict=True)}
    )


def test_ctrl_c_saves_and_other_data_cannot_resume_that_run(torch, squares, tmp_path):
    from training.checkpoint import read_checkpoint

    checkpoint = tmp_path / "run.pt"
    command = [
        sys.executable,
        "-m",
        "training.train",
        *squares,
        "--label=red",
        "--batch=2",
        f"--checkpoint={checkpoint}",
    ]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as training:
        assert any(line.startswith("step") for line in training.stdout)
        training.send_signal(signal.SIGINT)
        training.stdout.read()
    assert training.returncode == 0
    assert read_checkpoint(checkpoint)["step"] > 0

    squares[0].write_text(squares[0].read_text().replace('"categories": [', '"categories": [{"id": 1, "name": "x"},'))
    assert "other categories" in subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stderr
