"""Writes the folder `released`. Run it in a checkout of the release, with that checkout's Python:

    python - FOLDER < write_released_files.py

The tests never run it. It shows how each stored file was made.
"""

import dataclasses
import json
import lzma
import re
import subprocess
import sys
import tempfile
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import yaml
from PIL import Image

import sightd

CELL = 8
DARKNET_GRAPH = f"""\
[net]
width=128
height=64
channels=3

[convolutional]
filters=8
size={CELL}
stride={CELL}
activation=linear

[yolo]
mask=0
anchors=32,32
classes=3
num=1
"""
CONFIG = """\
model: model/squares.yaml
cameras:
  door:
    source: walk
    fps: 5
    zones: {porch: [[0.55, 0], [1, 0], [1, 1], [0.55, 1]]}
    lines: {gate: [[0.4, 0], [0.4, 1]]}
  Back Yard: {source: standing.png, loop: true, fps: 5}
outputs:
  socket: {path: s.sock}
  history: {path: history.db, max_days: 36500}
  snapshots: {path: snapshots, max_days: 36500}
"""


def run(*arguments, cwd):
    return subprocess.run([sys.executable, "-P", "-m", *arguments], cwd=cwd, check=True, stdout=subprocess.PIPE).stdout


def write_examples(folder):
    """Every fenced block of the manual, under its page and line."""
    sections = ["# The examples in the manual of sightd 0.1.0\n\nCopied as they were released. Never edit them.\n"]
    for page in (Path("README.md"), *sorted(Path("docs").glob("*.md"))):
        text = page.read_text()
        for block in re.finditer(r"(?ms)^```\w*\n.*?^```\n", text):
            if "-m benchmarks" not in block[0]:
                line = text.count("\n", 0, block.start()) + 1
                sections.append(f"## {page.name}:{line}\n\n{block[0]}")
    (folder / "examples.md").write_text("\n".join(sections))


def write_keys(folder):
    """The options of each built-in plugin that the manual mentions."""
    words = set(re.findall(r"\w+", "".join(page.read_text() for page in Path("docs").glob("*.md"))))
    keys = {
        group: {
            entry.name: [field.name for field in dataclasses.fields(entry.load().Options) if field.name in words]
            for entry in entry_points(group=f"sightd.{group}")
        }
        for group in ("sources", "stages", "outputs")
    }
    (folder / "keys.yaml").write_text(yaml.safe_dump(keys, default_flow_style=None))


def square(column, channel):
    rgb = np.zeros((64, 128, 3), np.uint8)
    rgb[3 * CELL : 4 * CELL, column * CELL : (column + 1) * CELL, channel] = 255
    return Image.fromarray(rgb)


def write_pictures(folder):
    """A red square that goes from left to right, and a blue one that stands."""
    (folder / "walk").mkdir()
    for number, column in enumerate([2, 2, *range(2, 14), 13, 13, 13]):
        square(column, 0).save(folder / f"walk/{number:02}.png")
    square(4, 2).save(folder / "standing.png")


def write_model(folder):
    """A detector that puts a box of 32 pixels around each pure red, green or blue cell."""
    model = folder / "model"
    model.mkdir()
    means = np.zeros((8, 3))
    means[4], means[5:] = 40, 20 * np.eye(3)
    weights = np.repeat(means.ravel() / CELL**2, CELL**2)
    values = np.float32([0, 0, 0, 0, -38, -10, -10, -10, *weights])
    (model / "squares.cfg").write_text(DARKNET_GRAPH)
    (model / "squares.weights").write_bytes(np.int32([0, 2, 0, 0, 0]).tobytes() + values.tobytes())
    (model / "squares.names").write_text("red\ngreen\nblue\n")
    run("sightd", "models", "convert", "squares.cfg", "squares.weights", "-o", ".", cwd=model)
    card = run("sightd", "models", "inspect", "squares.param", "--card", cwd=model).decode()
    # The card names its graph by the full path, which would not hold in another checkout.
    (model / "squares.yaml").write_text(card.replace(f"{model}/", ""))


def write_history(folder):
    """One daemon is stopped and a second is killed, which leaves open events and a write-ahead log."""
    (folder / "sightd.yaml").write_text(CONFIG)
    for stop in (subprocess.Popen.terminate, subprocess.Popen.kill):
        with subprocess.Popen([sys.executable, "-P", "-m", "sightd", "run", "sightd.yaml"], cwd=folder) as daemon:
            for message in sightd.subscribe(folder / "s.sock", wait=60):
                if message["type"] == "detections" and message["frame"] > 40:
                    break
            stop(daemon)
    listed = run("sightd", "events", "sightd.yaml", "--json", cwd=folder).decode()
    (folder / "events.jsonl").write_text(listed.replace(f"{folder}/", ""))
    (folder / "counts.jsonl").write_bytes(run("sightd", "events", "sightd.yaml", "--json", "--counts", cwd=folder))
    for leftover in (*folder.glob("s.sock*"), *folder.glob("*-shm"), *folder.glob("*.lock")):
        leftover.unlink()


def write_checkpoint(folder, scratch):
    """After two real steps each tensor is filled with its first few values, so that 16 MB compress to little."""
    import torch

    from training.data import read_dataset
    from training.pictures import load_pictures
    from training.train import Trainer

    truth = {
        "images": [{"id": 1, "file_name": "02.png", "width": 128, "height": 64}],
        "categories": [{"id": 1, "name": "red"}],
        "annotations": [{"id": 1, "image_id": 1, "category_id": 1, "bbox": [4, 12, 32, 32]}],
    }
    (folder / "truth.json").write_text(json.dumps(truth))
    dataset = read_dataset(folder / "truth.json", folder / "walk", {"square": ("red",)})
    trainer = Trainer(dataset, load_pictures(dataset, 64, torch.device("cpu")), batch=2, steps=4)
    for _ in range(2):
        trainer.advance()
    moments = [tensor for state in trainer._optimiser.state.values() for tensor in state.values()]
    for tensor in (*trainer._average.state_dict().values(), *trainer._objective.state_dict().values(), *moments):
        tensor.copy_(tensor.flatten()[torch.arange(tensor.numel()) % 7].reshape(tensor.shape))
    trainer.save(scratch / "run.pt")
    (folder / "run.pt.xz").write_bytes(lzma.compress((scratch / "run.pt").read_bytes()))
    subprocess.run([sys.executable, "-m", "training.export", scratch / "run.pt", scratch / "run.yaml"], check=True)
    image = np.linspace(0, 1, 3 * 32 * 32, dtype=np.float32).reshape(3, 32, 32)
    network = sightd.load_network(scratch / "run.param", size=(32, 32), backend="numpy")
    np.savez_compressed(folder / "run-outputs.npz", *network.run(image).values())


if __name__ == "__main__":
    target = Path(sys.argv[1]).absolute()
    for write in (write_examples, write_keys, write_pictures, write_model, write_history):
        write(target)
    run("sightd", "eval", "walk", "--model", "model/squares.yaml", "--record", "record.json", cwd=target)
    with tempfile.TemporaryDirectory() as temporary:
        write_checkpoint(target, Path(temporary))
