"""The head of a classifier. Each of the best classes is a box over the whole picture."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, ClassVar

import numpy as np
from annotated_types import Ge, Le

from sightd.core import limits
from sightd.core.records import Floats, Size
from sightd.plugins.heads.arithmetic import sigmoid, softmax
from sightd.plugins.heads.checks import wrong_outputs
from sightd.plugins.protocols import Blob, Candidates, LabelCountError


@dataclass(frozen=True)
class ClassifierOptions:
    top_k: Annotated[int, Ge(1), Le(limits.MAX_DETECTIONS)] = 5
    logits: bool = False
    """True where the graph leaves out the softmax, or the sigmoid of a single class."""


def is_one_vector(blobs: Sequence[Blob]) -> bool:
    return len(blobs) == 1 and math.prod(blobs[0].shape) == max(blobs[0].shape)


class ClassifierHead:
    Options: ClassVar[type] = ClassifierOptions

    def __init__(self, options: ClassifierOptions, blobs: Sequence[Blob], size: Size, classes: int) -> None:
        if not is_one_vector(blobs):
            raise wrong_outputs("classifier", "one vector of (classes,)", blobs)
        if (found := max(blobs[0].shape)) != classes:
            problem = f"the output {blobs[0]} has {found} classes, but there are {classes} labels"
            raise LabelCountError(f"{problem}; give {found} labels", found)
        self._name = blobs[0].name
        self._options = options
        self._whole = np.array([[0, 0, *size]], np.float32)

    def decode(self, outputs: Mapping[str, Floats], threshold: float) -> Candidates:
        values = outputs[self._name].reshape(-1)
        class_ids = np.flatnonzero(np.isfinite(values))
        invalid, scores = len(values) - len(class_ids), values[class_ids]
        if self._options.logits and len(scores):
            with np.errstate(all="ignore"):
                # The softmax of a lone value is always 1.
                scores = softmax(scores) if len(values) > 1 else sigmoid(scores)
        reaching = np.flatnonzero(scores >= threshold)
        best = reaching[np.argsort(-scores[reaching], kind="stable")[: self._options.top_k]]
        return Candidates(self._whole.repeat(len(best), axis=0), scores[best], class_ids[best], invalid)
