"""Gives a model's detections the labels and class ids that the caller knows."""

import re
from collections.abc import Iterable, Mapping

from sightd.core.errors import excerpt
from sightd.core.overlap import iou
from sightd.core.records import Detection

# Darknet's and PASCAL VOC's words, and COCO's.
_SPELLINGS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
# For a caller that lacks the label itself. Frigate's own maps merge the first two in this way.
_FALLBACKS = {"truck": "car", "bus": "car", "bike": "bicycle"}
_SAME_OBJECT_IOU = 0.5
_MAX_LISTED = 12


def key_of(label: str) -> str:
    """The same for each spelling of a label."""
    key = re.sub(r"[\s_-]", "", label.casefold())
    return _SPELLINGS.get(key, key)


class LabelMapper:
    def __init__(self, known: Iterable[tuple[int, str]], rename: Mapping[str, str], labels: tuple[str, ...]) -> None:
        """`known` are the caller's ids and labels, and `labels` are the model's."""
        self.labels = labels
        known_by_key: dict[str, tuple[int, str]] = {}
        for class_id, label in known:
            known_by_key.setdefault(key_of(label), (class_id, label))
        renamed = {key_of(old): key_of(new) for old, new in rename.items()}
        self._targets: dict[str, tuple[int, str]] = {}
        for label in labels:
            key = renamed.get(key_of(label), key_of(label))
            if target := known_by_key.get(key) or known_by_key.get(_FALLBACKS.get(key, key)):
                self._targets[label] = target
        model_keys = set(map(key_of, labels))
        self._unused_renames = [old for old in rename if key_of(old) not in model_keys]

    @property
    def sent_as(self) -> dict[str, str]:
        """The caller's name for each of the model's labels that it gets."""
        return {label: name for label, (_, name) in self._targets.items()}

    def translate(self, detections: Iterable[Detection], limit: int) -> list[Detection]:
        """Best first. An object that the model found as both a car and a truck is one car."""
        kept: list[tuple[str, Detection]] = []
        for found in sorted(detections, key=lambda found: -found.score):
            if found.label not in self._targets or len(kept) == limit:
                continue
            class_id, label = self._targets[found.label]
            merged = (other for was, other in kept if other.class_id == class_id and was != found.label)
            if all(iou(found.box, other.box) <= _SAME_OBJECT_IOU for other in merged):
                kept.append((found.label, Detection(label, class_id, found.score, found.box)))
        return [found for _, found in kept]

    def warnings(self, output: str) -> list[str]:
        """Describes the labels that are not sent, and the renames that do nothing."""
        warnings = []
        if unsent := [label for label in dict.fromkeys(self.labels) if label not in self._targets]:
            warnings.append(
                f"the caller's label map has no {_listed(unsent)}, which the model finds and the caller will not get; "
                f"set outputs.{output}.rename or outputs.{output}.labelmap"
            )
        if self._unused_renames:
            warnings.append(
                f"outputs.{output}.rename names {_listed(self._unused_renames)}, which the model does not find"
            )
        return warnings


def _listed(labels: list[str]) -> str:
    more = f" and {len(labels) - _MAX_LISTED} more" if len(labels) > _MAX_LISTED else ""
    return ", ".join(map(excerpt, labels[:_MAX_LISTED])) + more
