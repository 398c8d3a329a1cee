"""The library's detector: an RGB array in, detections out."""

import logging

import numpy as np
from numpy.typing import ArrayLike

from sightd.backends.options import compile_options
from sightd.backends.protocols import Precision
from sightd.core.errors import SightdError
from sightd.core.files import StrPath
from sightd.core.records import Detection
from sightd.imaging.frames import frame_from_rgb
from sightd.models.cards.resolve import STARTER, resolve_card
from sightd.models.frame_detector import FrameDetector, SizeChoice
from sightd.models.network import as_array, checked_size

log = logging.getLogger(__name__)


class Detector:
    """`model` is "starter", a catalogue name, a card, an .onnx, an Ultralytics folder, or a .param or .cfg.

    `size` is the network's input: (width, height), "fit" for each picture's own shape, or the model's.
    `gpu` names an OpenCL device, `gpu_memory` is in megabytes and `gpu_tuning` in seconds.
    One detector may be shared between threads.
    """

    def __init__(
        self,
        model: StrPath = STARTER,
        backend: str = "auto",
        threshold: float = 0.4,
        *,
        size: SizeChoice = None,
        threads: int | None = None,
        precision: Precision = "auto",
        gpu: str | int | None = None,
        gpu_memory: int | None = None,
        gpu_tuning: float = 0,
    ) -> None:
        if not isinstance(threshold, int | float | np.floating) or not 0 <= threshold <= 1:
            raise SightdError(f"threshold must be a number from 0 to 1, not {threshold!r}")
        if not (size is None or (isinstance(size, str) and size == "fit")):
            size = checked_size(size)
        options = compile_options(threads, precision, gpu=gpu, gpu_memory=gpu_memory, gpu_tuning=gpu_tuning)
        card = resolve_card(model)
        self._threshold = float(threshold)
        self._detector = FrameDetector(card, size, backend, options)

    @property
    def labels(self) -> tuple[str, ...]:
        """The class names, indexed by class id."""
        return self._detector.card.labels

    @property
    def backend(self) -> str:
        """The backend that ran the last picture, such as `neon`, `opencl` or `numpy`."""
        return self._detector.backend

    def detect(self, rgb: ArrayLike) -> list[Detection]:
        """Takes (height, width, 3) bytes. Boxes are in the picture's pixels, best first."""
        array = as_array(rgb)
        if array.dtype != np.uint8 or array.ndim != 3 or array.shape[2] != 3:
            raise SightdError(
                f"the picture must be uint8 RGB of shape (height, width, 3), not {array.dtype} of shape {array.shape}"
            )
        result = self._detector.detect(frame_from_rgb(array), self._threshold)
        if result.invalid_boxes:
            log.warning("dropped %d boxes that were not finite or had no area", result.invalid_boxes)
        return result.detections
