"""A real, tiny detector that finds pure red, green and blue squares on black, and scenes for it."""

import av
import numpy as np

from sightd.graph import ops
from sightd.graph.model import Graph, Node, YoloDecoding, YoloScale
from tests.support.engine.graphs import window, write_pair

CELL = 32
LABELS = ("red", "green", "blue")


def write_toy_model(folder):
    """One cell is 32x32 pixels, and its box is the cell. Returns the card's path."""
    means = np.zeros((8, 3), np.float32)
    means[4], means[5:] = 40, 20 * np.eye(3)
    weights = np.broadcast_to(means[:, :, None, None] / CELL**2, (8, 3, CELL, CELL)).copy()
    bias = np.array([0, 0, 0, 0, -28, -10, -10, -10], np.float32)
    conv = ops.Conv(ops.Weights.of(weights), ops.Weights.of(bias), window(CELL, CELL))
    graph = Graph(
        input="data",
        channels=3,
        nodes=(Node("cells", conv, ("data",), "grid"),),
        outputs=("grid",),
        declared_size=(128, 128),
        yolo=YoloDecoding(3, (YoloScale("grid", ((CELL, CELL),)),)),
    )
    write_pair(graph, folder, "toy")
    (folder / "toy.names").write_text("\n".join(LABELS) + "\n")
    (folder / "toy.yaml").write_text("graph: toy.param\nlabels: toy.names\n")
    return folder / "toy.yaml"


def scene(label="red", column=1, row=2, size=(256, 128)):
    """A picture with one of its 4x4 cells coloured."""
    left, top, right, bottom = cell_box(column, row, size)
    rgb = np.zeros((size[1], size[0], 3), np.uint8)
    rgb[top:bottom, left:right, LABELS.index(label)] = 255
    return rgb


def cell_box(column=1, row=2, size=(256, 128)):
    return [column * size[0] // 4, row * size[1] // 4, (column + 1) * size[0] // 4, (row + 1) * size[1] // 4]


def seen(message):
    return [(found["label"], found["box"]) for found in message["detections"]]


def write_video(
    path, pictures, rate=25, codec="libx264", pixels="yuv420p", rotation=None, mirrored=False, ticks=None, **options
):
    with av.open(f"file:{path}", "w", options=options) as container:
        stream = container.add_stream(codec, rate=rate)
        stream.codec_context.height, stream.codec_context.width = pictures[0].shape[:2]
        stream.codec_context.pix_fmt = pixels
        if rotation is not None:
            stream.set_display_rotation(rotation, hflip=mirrored)
        for number, picture in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(picture, "rgb24")
            frame.pts = ticks[number] if ticks else None
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path
