"""Finds a model, makes it an ncnn pair, and judges outputs against the reference backend."""

import argparse
import math
import os
import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import sightd
from benchmarks.harness.job import Job, Outputs
from sightd.backends.protocols import Precision
from sightd.graph import ops
from sightd.graph.files import as_param, load_graph, weights_beside
from sightd.graph.model import SizedGraph
from sightd.graph.ncnn.writer import write_bin
from sightd.graph.seed import with_seeded_weights
from sightd.graph.shapes import with_size
from sightd.models.autodetect.defaults import DEFAULT_SIZE
from sightd.models.catalogue.entries import CATALOGUE

TOLERANCE = 1e-4
# Far beyond the rounding of fp16 or int8: a frame that differs by this much was not computed.
BROKEN_DIFFERENCE = 0.25


@dataclass(frozen=True)
class Model:
    graph: SizedGraph
    job: Job
    seeded: bool

    @property
    def ranks_rows(self) -> bool:
        """Whether the outputs' rows are in the order of their scores, in which near ties fall either way."""
        return any(isinstance(node.op, ops.TopK) for node in self.graph.nodes)

    @property
    def int8(self) -> bool:
        return any(conv.quantization for _, conv in self.graph.convolutions())


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError("must be at least 1")
    return int(text)


def add_folder_argument(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=Path, help="holds <name>/<name>.param or .cfg; searched before SIGHTD_MODEL_PATH"
    )


def find_model(name: str, folder: Path | None) -> Path:
    """`name` may also be the path of a .param, .cfg or .onnx."""
    if Path(name).is_file():
        return Path(name).absolute()
    folders = [
        Path(entry).expanduser() for entry in (folder, *os.environ.get("SIGHTD_MODEL_PATH", "").split(":")) if entry
    ]
    for path in (place / name / f"{name}{suffix}" for place in folders for suffix in (".param", ".cfg")):
        if path.is_file():
            return path.absolute()
    raise SystemExit(f"found no {name}/{name}.param or .cfg; name the folder of models, or set SIGHTD_MODEL_PATH")


def prepare(path: Path, folder: Path, threads: int, precision: Precision) -> Model:
    """A model's own ncnn or ONNX files are used as they are. Others, and seeded weights, are written to `folder`."""
    param, weights = path, weights_beside(path)
    seeded = not weights.exists()
    graph = with_seeded_weights(load_graph(path, None)) if seeded else load_graph(path, weights)
    size = CATALOGUE[path.stem].card.size if path.stem in CATALOGUE else graph.declared_size or DEFAULT_SIZE
    if path.suffix == ".onnx":
        shutil.copy(path, folder / "model.onnx")
    elif seeded or path.suffix != ".param":
        param, weights = folder / "model.param", folder / "weights.bin"
        param.write_text(as_param(graph, path))
        with weights.open("wb") as file:
            write_bin(graph, file)
    sized = with_size(load_graph(param, weights), size)
    job = Job(param, weights, folder, sized.input, sized.shapes[sized.input], sized.outputs, threads, precision)
    return Model(sized, job, seeded)


def reference_outputs(job: Job, seeds: Sequence[int]) -> list[Outputs]:
    network = sightd.load_network(job.param, job.weights, job.size, "numpy", precision="fp32", outputs=job.outputs)
    return [network.run(job.image(seed)) for seed in seeds]


def difference(found: Sequence[Outputs], expected: Sequence[Outputs]) -> float:
    """The largest relative L2 error of any output of any frame. A NaN or a wrong shape makes it infinite."""
    errors = []
    for frame, reference in zip(found, expected, strict=True):
        for name, values in reference.items():
            if frame[name].shape != values.shape:
                return math.inf
            exact = values.astype(np.float64)
            errors.append(float(np.linalg.norm(frame[name] - exact) / np.linalg.norm(exact)))
    return max(errors) if np.isfinite(errors).all() else math.inf
