"""From a frame to its detections: preprocessing, network, head and suppression."""

import functools
import logging
import math
import threading
from collections.abc import Callable, Collection
from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np

from sightd.backends.protocols import CompileOptions, Program
from sightd.backends.registry import GPU_BACKEND, compile_graph, prepared
from sightd.backends.selection.gpu_presence import reason_to_skip_gpu
from sightd.core.errors import ModelChangedError, ModelError
from sightd.core.records import DetectionResult, Floats, Frame, Rectangle, Size
from sightd.graph import ops
from sightd.graph.composites.sliding import conv_in
from sightd.graph.fixed_size import takes_one_size
from sightd.graph.model import Graph, SizedGraph
from sightd.graph.shapes import size_step, with_size
from sightd.imaging.letterbox import Placement
from sightd.imaging.network_input import InputSpec, Region
from sightd.imaging.tensor import TensorMaker
from sightd.models.autodetect.features import output_blobs
from sightd.models.cards.card import ModelCard
from sightd.models.cards.resolve import open_graph
from sightd.models.postprocess import postprocess
from sightd.plugins.protocols import Blob, Candidates, Head
from sightd.plugins.registry import HEADS

SizeChoice = Size | Literal["fit"] | None
"""A size, the shape of each frame, or the model's own size."""
Decode = Callable[[float, Collection[str] | None], DetectionResult]
"""What one run of the network found, at a threshold and among some labels."""
_Resized = Callable[[SizedGraph], Program]

log = logging.getLogger(__name__)

# Sizes that share their weights and working memory take about 0.1 MB each.
_SIZES_KEPT, _SHARING_SIZES_KEPT = 8, 64
_PLACEMENTS_KEPT = 4
_MIN_WINDOW_STEP = 32


class FrameDetector:
    def __init__(self, card: ModelCard, size: SizeChoice, backend: str, options: CompileOptions) -> None:
        self.fits_frames = size == "fit"
        self.size = size if isinstance(size, tuple) else card.size
        model = _RuntimeModel(card, size, options) if card.runtime else _GraphModel(card, size, backend)
        untuned = replace(options, gpu_tuning=0)
        if (card := model.card).guessed:
            from sightd.models.autodetect.trial import settle_guesses

            card = settle_guesses(card, model.blobs(card.size), lambda: model.compile(card.size, untuned))
        self.card, self.is_int8 = card, model.is_int8
        self._lock = threading.Lock()

        options = replace(options, input_range=card.preprocessing.value_range)
        head_type = HEADS.load(card.head)

        # Closures, not methods: a cache that held `self` would keep the weights until the collector ran.
        def head_at(size: Size) -> Head:
            return head_type(card.head_options, model.blobs(size), size, len(card.labels))

        # Frames that choose their own size may never run at the model's, so that one is not tuned.
        first_size, first_head = self.size, head_at(self.size)
        program = model.compile(first_size, replace(options, gpu_tuning=0) if self.fits_frames else options)
        self.backend = program.backend
        first = {} if self.fits_frames and self.backend == GPU_BACKEND else {first_size: (program, first_head)}
        # Under `fit`, a GPU may yet win at the sizes that it is tuned for.
        may_take_gpu = self.fits_frames and backend == "auto" and not reason_to_skip_gpu(options.gpu)
        resized = None if may_take_gpu else getattr(program, "resized", None)

        @functools.lru_cache(_SHARING_SIZES_KEPT if resized else _SIZES_KEPT)
        def compiled(size: Size) -> tuple[Program, Head]:
            if size in first:
                return first[size]
            head = head_at(size)
            return model.compile(size, options, resized), head

        @functools.lru_cache(_PLACEMENTS_KEPT)
        def tensor_maker(placement: Placement) -> TensorMaker:
            return TensorMaker(card.preprocessing, placement)

        self._compiled, self._tensor_maker = compiled, tensor_maker
        self._canvas = functools.lru_cache(1)(lambda shape: np.empty(shape, np.float32))
        takes_windows = resized and not card.fixed_size and getattr(head_type, "takes_windows", False)
        self.input = InputSpec(card.preprocessing, self.size, model.fit_step, model.step if takes_windows else None)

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
        placement = region.placement
        with self._lock:
            # Crops come in every size, and those that land in the same place can share a maker.
            maker = self._tensor_maker(replace(placement, picture=(0, 0)))
            tensor = maker.make(picture, self._canvas(maker.shape))
            parts = []
            for left, top, right, bottom in self._usable(region.windows) or [(0, 0, *placement.canvas)]:
                program, head = self._compiled((right - left, bottom - top))
                window = np.ascontiguousarray(tensor.transpose(1, 2, 0)[top:bottom, left:right]).transpose(2, 0, 1)
                parts.append(_Outputs(head, program.run(window), (left, top)))
                self.backend = program.backend
        card = replace(self.card, nms_iou=nms_iou) if nms_iou else self.card
        return lambda threshold, labels: postprocess(_decode(parts, threshold), placement, card, labels, region.origin)

    def _usable(self, windows: tuple[Rectangle, ...]) -> tuple[Rectangle, ...]:
        """A graph may turn out to refuse small sizes. The whole input shows all that the windows would."""
        try:
            for left, top, right, bottom in windows if self.input.window_step else ():
                self._compiled((right - left, bottom - top))
        except ModelChangedError:
            raise
        except ModelError as error:
            log.info("%s looks at whole frames, since it does not run on windows: %s", self.card.name, error)
            self.input = replace(self.input, window_step=None)
        return windows if self.input.window_step else ()


class _Outputs(NamedTuple):
    head: Head
    blobs: dict[str, Floats]
    corner: tuple[int, int]


def _decode(parts: list[_Outputs], threshold: float) -> Candidates:
    found = [part.head.decode(part.blobs, threshold) for part in parts]
    if len(parts) == 1 and parts[0].corner == (0, 0):
        return found[0]
    corners = np.array([part.corner * 2 for part in parts], np.float32)
    return Candidates(
        np.concatenate([each.boxes + corner for each, corner in zip(found, corners, strict=True)]),
        np.concatenate([each.scores for each in found]),
        np.concatenate([each.class_ids for each in found]),
        sum(each.invalid for each in found),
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
        across, down = size_step(graph)
        self.fit_step = (across, down) if size == "fit" else None
        self.step: Size | None = math.lcm(across, _MIN_WINDOW_STEP), math.lcm(down, _MIN_WINDOW_STEP)
        check_size(card, graph, size)
        self._sized = functools.lru_cache(1)(functools.partial(with_size, graph))

    def blobs(self, size: Size) -> list[Blob]:
        return output_blobs(self._sized(size))

    def compile(self, size: Size, options: CompileOptions, resized: _Resized | None = None) -> Program:
        sized = self._sized(size)
        self._sized.cache_clear()
        return resized(prepared(sized)) if resized else compile_graph(sized, self._backend, options)


class _RuntimeModel:
    """A model that a runtime plugin runs, at its one size."""

    fit_step = step = None

    def __init__(self, card: ModelCard, size: SizeChoice, options: CompileOptions) -> None:
        from sightd.models.runtime_model import RuntimeProgram

        if size not in (None, card.size):
            raise _one_size_error(card)
        self._program = RuntimeProgram(card, options.threads)
        self.card, self.is_int8 = self._program.complete(card), self._program.takes_pixels

    def blobs(self, size: Size) -> list[Blob]:
        return self._program.blobs

    def compile(self, size: Size, options: CompileOptions, resized: _Resized | None = None) -> Program:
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
