"""A small cfg with every section that sightd reads, and OpenCV as an independent reader of it."""

import cv2
import numpy as np

CFG = """[net]
width=32
height=24
channels=3
[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=leaky
[convolutional]
batch_normalize=1
filters=8
groups=8
size=5
pad=1
activation=linear
[dropout]
probability=.15
[shortcut]
from=-3
activation=linear
[maxpool]
size=2
stride=2
[maxpool]
size=2
stride=1
[convolutional]
filters=6
size=1
activation=logistic
[upsample]
stride=2
[route]
layers=-1,3
[convolutional]
filters=14
size=1
pad=1
activation=linear
[yolo]
mask=1,2
anchors=1,2, 3,4, 5,6
classes=2
num=3
"""


def _convolutions(cfg):
    """Filters, fan-in, batch norm and whether a shortcut follows. The reader under test has no say here."""
    parts = [part.split() for part in ("\n" + cfg.read_text()).replace(" ", "").split("\n[")[2:]]
    channels = []
    for index, (kind, *lines) in enumerate(parts):
        keys = dict(line.split("=") for line in lines if line[0] != "#")
        count = channels[-1] if channels else 3
        if kind == "convolutional]":
            fan_in = count // int(keys.get("groups", 1)) * int(keys["size"]) ** 2
            count = int(keys["filters"])
            yield count, fan_in, keys.get("batch_normalize") == "1", parts[index + 1][0] == "shortcut]"
        elif kind == "route]":
            count = sum(channels[int(layer)] for layer in keys["layers"].split(",")) // int(keys.get("groups", 1))
        channels.append(count)


def write_darknet_weights(cfg, path, version=(0, 2)):
    random = np.random.default_rng(0)
    with path.open("wb") as file:
        file.write(np.array([*version, 0], "<i4").tobytes() + bytes(8 if version >= (0, 2) else 4))
        for filters, fan_in, normalised, summed in _convolutions(cfg):
            arrays = [random.normal(0, 0.05, filters)]
            if normalised:
                arrays += [random.uniform(*span, filters) for span in ((0.8, 1.2), (-0.1, 0.1), (0.7, 1.3))]
            gain = np.float32((0.5 if summed else 1.4) / fan_in**0.5)
            arrays.append(random.standard_normal(filters * fan_in, np.float32) * gain)
            file.writelines(array.astype("<f4").tobytes() for array in arrays)
    return path


def run_opencv(cfg, weights, image):
    """What each [yolo] section is given."""
    # Batch norm adds 1e-5 to the variance in darknet and 1e-6 in OpenCV, so OpenCV is handed the difference.
    values = np.fromfile(weights, "<f4")
    at = len(values)
    for filters, fan_in, normalised, _ in reversed(list(_convolutions(cfg))):
        at -= filters * fan_in
        if normalised:
            values[at - filters : at] += np.float32(9e-6)
        at -= filters * (4 if normalised else 1)
    net = cv2.dnn.readNetFromDarknet(np.fromfile(cfg, np.uint8), values.view(np.uint8))
    heads = [f"conv_{int(name.split('_')[1]) - 1}" for name in net.getLayerNames() if name.startswith("yolo_")]
    net.setInput(image[None])
    return {name: values[0] for name, values in zip(heads, net.forward(heads), strict=True)}
