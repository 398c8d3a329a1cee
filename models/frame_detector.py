"""From a frame to its detections: preprocessing, network, head and suppression."""

import functools
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal

from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.registry import GPU_BACKEND, compile_graph
from sightd.core.errors import ModelError
from sightd.core.records import DetectionResult, Frame, Rectangle, Size
from sightd.graph.composites.sliding import conv_in
from sightd.graph.fixed_size import takes_one_size
from sightd.graph.model import Graph, SizedGraph
from sightd.graph.shapes import size_step, with_size
from sightd.imaging.cropping import crop_frame
from sightd.imaging.letterbox import fit_size, place
from sightd.imaging.tensor import TensorMaker
from sightd.models.autodetect.features import output_blobs
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import open_graph
from sightd.models.postprocess import postprocess
from sightd.plugins.protocols import Head
from sightd.plugins.registry import HEADS

SizeChoice = Size | Literal["fit"] | None
"""A size, the shape of each frame, or the model's own size."""
Decode = Callable[[float, Collection[str] | None], DetectionResult]
"""What one run of the network found, at a threshold and among some labels."""

_SIZES_KEPT = 8


class FrameDetector:
    def __init__(self, card: ModelCard, size: SizeChoice, backend: str, options: CompileOptions) -> None:
        graph = open_graph(card)
        if graph.channels != card.preprocessing.channels:
            raise ModelError(f"{card.name} reads {graph.channels} channels, which is not {card.preprocessing.colour}")
        self.card = card
        self.fits_frames = size == "fit"
        self.size = size if isinstance(size, tuple) else card.size
        self.is_int8 = any(conv.quantization for node in graph.nodes if (conv := conv_in(node.op)))
        self._step = size_step(graph)
        check_size(card, graph, size)
        self._lock = threading.Lock()

        # Frames that choose their own size may never run at the model's, so that one is not tuned.
        settings = replace(options, gpu_tuning=0) if self.fits_frames else options

        # Closures, not methods: a cache that held `self` would keep the weights until the collector ran.
        @functools.lru_cache(_SIZES_KEPT)
        def compiled(size: Size) -> tuple[Program, Head]:
            sized = with_size(graph, size)
            head = make_head(card, sized)
            return compile_graph(sized, backend, settings), head

        @functools.lru_cache(_SIZES_KEPT)
        def tensor_maker(picture: Size, size: Size) -> TensorMaker:
            return TensorMaker(card.preprocessing, place(picture, size, card.preprocessing.resize))

        self._compiled, self._tensor_maker = compiled, tensor_maker
        self.backend = compiled(self.size)[0].backend
        settings = options
        if self.fits_frames and self.backend == GPU_BACKEND:
            compiled.cache_clear()

    def detect(
        self,
        frame: Frame,
        threshold: float,
        labels: Collection[str] | None = None,
        *,
        nms_iou: float | None = None,
        crop: Rectangle | None = None,
    ) -> DetectionResult:
        return self.infer(frame, nms_iou=nms_iou, crop=crop)(threshold, labels)

    def infer(
        self, frame: Frame, *, nms_iou: float | None = None, crop: Rectangle | None = None, may_fit: bool = True
    ) -> Decode:
        """Runs the network once. A crop runs at its whole frame's size, so it never has to be compiled."""
        size = (
            fit_size(frame.format.upright_size, max(self.size), self._step)
            if self.fits_frames and may_fit
            else self.size
        )
        left = top = 0
        if crop:
            frame, (left, top, _, _) = crop_frame(frame, crop)
        with self._lock:
            program, head = self._compiled(size)
            maker = self._tensor_maker(frame.format.upright_size, size)
            outputs = program.run(maker.make(frame))
            self.backend = program.backend
        card = replace(self.card, nms_iou=nms_iou) if nms_iou else self.card
        return lambda least, labels: postprocess(
            head.decode(outputs, least), maker.placement, card, labels, (left, top)
        )


def make_head(card: ModelCard, graph: SizedGraph) -> Head:
    return HEADS.load(card.head)(card.head_options, output_blobs(graph), graph.size, len(card.labels))


def check_size(card: ModelCard, graph: Graph, size: SizeChoice) -> None:
    """A graph that takes only one size is refused now, and not at the first frame of another shape."""
    if size not in (None, card.size) and (card.fixed_size or (size == "fit" and takes_one_size(graph, card.size))):
        problem = "{} was exported for {}x{} and runs at no other size".format(card.name, *card.size)
        raise ModelError(f"{problem}; leave the size out, or export it again", "size")
