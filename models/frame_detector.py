"""From a frame to its detections: preprocessing, network, head and suppression."""

import functools
import threading
from collections.abc import Collection
from typing import Literal

import numpy as np

from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.registry import compile_graph
from sightd.core.errors import ModelError
from sightd.core.records import Detection, Findings, Frame, Size
from sightd.graph.shapes import size_step, with_size
from sightd.imaging.placement import fit_size, place
from sightd.imaging.tensor import TensorMaker
from sightd.models.assumptions import output_blobs
from sightd.models.card import ModelCard
from sightd.models.resolve import open_graph
from sightd.plugins.heads.suppression import suppress
from sightd.plugins.protocols import Head
from sightd.plugins.registry import HEADS

SizeChoice = Size | Literal["fit"] | None
"""A size, the shape of each frame, or the model's own size."""

_SIZES_KEPT = 8
# Messages round to this, and must never show a box with no width.
_THINNEST_BOX = 0.02


class FrameDetector:
    def __init__(self, card: ModelCard, size: SizeChoice, backend: str, options: CompileOptions) -> None:
        graph = open_graph(card)
        if graph.channels != card.preprocessing.channels:
            raise ModelError(f"{card.name} reads {graph.channels} channels, which is not {card.preprocessing.colour}")
        self.card = card
        self.fits_frames = size == "fit"
        self.size = size if isinstance(size, tuple) else card.size
        self._step = size_step(graph)
        self._lock = threading.Lock()

        # Closures, not methods: a cache that held `self` would keep the weights until the collector ran.
        @functools.lru_cache(_SIZES_KEPT)
        def compiled(size: Size) -> tuple[Program, Head]:
            sized = with_size(graph, size)
            head = HEADS.load(card.head)(card.head_options, output_blobs(sized), size, len(card.labels))
            return compile_graph(sized, backend, options), head

        @functools.lru_cache(_SIZES_KEPT)
        def tensor_maker(picture: Size, size: Size) -> TensorMaker:
            return TensorMaker(card.preprocessing, place(picture, size, card.preprocessing.resize))

        self._compiled, self._tensor_maker = compiled, tensor_maker
        self.backend = compiled(self.size)[0].backend

    def detect(self, frame: Frame, threshold: float, labels: Collection[str] | None = None) -> Findings:
        picture = frame.format.upright_size
        size = fit_size(picture, max(self.size), self._step) if self.fits_frames else self.size
        with self._lock:
            program, head = self._compiled(size)
            maker = self._tensor_maker(picture, size)
            outputs = program.run(maker.make(frame))
        candidates = head.decode(outputs, threshold)

        boxes = maker.placement.to_picture(candidates.boxes)
        wanted = (boxes[:, 2:] - boxes[:, :2] >= _THINNEST_BOX).all(axis=1)
        if labels is not None:
            wanted &= np.array([label in labels for label in self.card.labels])[candidates.class_ids]
        detections = []
        for index in suppress(candidates, np.flatnonzero(wanted), self.card.nms_iou):
            class_id, score = int(candidates.class_ids[index]), float(candidates.scores[index])
            detections.append(Detection(self.card.labels[class_id], class_id, score, tuple(boxes[index].tolist())))
        return Findings(detections, candidates.invalid)
