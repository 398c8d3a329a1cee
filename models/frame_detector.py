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
from sightd.graph import ops
from sightd.graph.composites.sliding import conv_in
from sightd.graph.fixed_size import takes_one_size
from sightd.graph.model import Graph, SizedGraph
from sightd.graph.shapes import size_step, with_size
from sightd.imaging.letterbox import Placement
from sightd.imaging.network_input import InputSpec, Region
from sightd.imaging.tensor import TensorMaker
from sightd.models.autodetect.features import output_blobs
from sightd.models.autodetect.trial import settle_guesses
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import open_graph
from sightd.models.postprocess import postprocess
from sightd.models.runtime_model import RuntimeProgram
from sightd.plugins.protocols import Blob, Head
from sightd.plugins.registry import HEADS

SizeChoice = Size | Literal["fit"] | None
"""A size, the shape of each frame, or the model's own size."""
Decode = Callable[[float, Collection[str] | None], DetectionResult]
"""What one run of the network found, at a threshold and among some labels."""

_SIZES_KEPT = 8


class FrameDetector:
    def __init__(self, card: ModelCard, size: SizeChoice, backend: str, options: CompileOptions) -> None:
        self.fits_frames = size == "fit"
        self.size = size if isinstance(size, tuple) else card.size
        model = _RuntimeModel(card, size, options) if card.runtime else _GraphModel(card, size, backend)
        untuned = replace(options, gpu_tuning=0)
        if (card := model.card).guessed:
            card = settle_guesses(card, model.blobs(card.size), lambda: model.compile(card.size, untuned))
        self.card, self.is_int8 = card, model.is_int8
        self.input = InputSpec(card.preprocessing, self.size, model.fit_step)
        self._lock = threading.Lock()

        options = replace(options, input_range=card.preprocessing.value_range)
        # Frames that choose their own size may never run at the model's, so that one is not tuned.
        settings = replace(options, gpu_tuning=0) if self.fits_frames else options

        # Closures, not methods: a cache that held `self` would keep the weights until the collector ran.
        @functools.lru_cache(_SIZES_KEPT)
        def compiled(size: Size) -> tuple[Program, Head]:
            head = HEADS.load(card.head)(card.head_options, model.blobs(size), size, len(card.labels))
            return model.compile(size, settings), head

        @functools.lru_cache(_SIZES_KEPT)
        def tensor_maker(placement: Placement) -> TensorMaker:
            return TensorMaker(card.preprocessing, placement)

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

    def infer(self, frame: Frame, *, nms_iou: float | None = None, crop: Rectangle | None = None) -> Decode:
        """Runs the network once, on the frame or on a crop of it."""
        return self.run(*self.input.select(frame, crop), nms_iou=nms_iou)

    def run(self, picture: Frame, region: Region, *, nms_iou: float | None = None) -> Decode:
        """`picture` shows `region`, at any size. One that has the size of its placement needs no resizing."""
        with self._lock:
            program, head = self._compiled(region.placement.canvas)
            outputs = program.run(self._tensor_maker(region.placement).make(picture))
            self.backend = program.backend
        card = replace(self.card, nms_iou=nms_iou) if nms_iou else self.card
        return lambda threshold, labels: postprocess(
            head.decode(outputs, threshold), region.placement, card, labels, region.origin
        )


class _GraphModel:
    """A model that sightd's own engine runs."""

    def __init__(self, card: ModelCard, size: SizeChoice, backend: str) -> None:
        graph = open_graph(card)
        if graph.channels != card.preprocessing.channels:
            raise ModelError(f"{card.name} reads {graph.channels} channels, which is not {card.preprocessing.colour}")
        self.card, self._backend = card, backend
        self.is_int8 = any(conv.quantization for node in graph.nodes if (conv := conv_in(node.op)))
        self.is_int8 |= any(isinstance(node.op, ops.Quantized) for node in graph.nodes)
        self.fit_step = size_step(graph) if size == "fit" else None
        check_size(card, graph, size)
        self._sized = functools.lru_cache(1)(functools.partial(with_size, graph))

    def blobs(self, size: Size) -> list[Blob]:
        return output_blobs(self._sized(size))

    def compile(self, size: Size, options: CompileOptions) -> Program:
        sized = self._sized(size)
        self._sized.cache_clear()
        return compile_graph(sized, self._backend, options)


class _RuntimeModel:
    """A model that a runtime plugin runs, at its one size."""

    fit_step = None

    def __init__(self, card: ModelCard, size: SizeChoice, options: CompileOptions) -> None:
        if size not in (None, card.size):
            raise _one_size_error(card)
        self._program = RuntimeProgram(card, options.threads)
        self.card, self.is_int8 = self._program.complete(card), self._program.takes_pixels

    def blobs(self, size: Size) -> list[Blob]:
        return self._program.blobs

    def compile(self, size: Size, options: CompileOptions) -> Program:
        return self._program


def make_head(card: ModelCard, graph: SizedGraph) -> Head:
    return HEADS.load(card.head)(card.head_options, output_blobs(graph), graph.size, len(card.labels))


def check_size(card: ModelCard, graph: Graph, size: SizeChoice) -> None:
    """A graph that takes only one size is refused now, and not at the first frame of another shape."""
    if size not in (None, card.size) and (card.fixed_size or (size == "fit" and takes_one_size(graph, card.size))):
        raise _one_size_error(card)


def _one_size_error(card: ModelCard) -> ModelError:
    problem = "{} was exported for {}x{} and runs at no other size".format(card.name, *card.size)
    return ModelError(f"{problem}; leave the size out, or export it again", "size")
