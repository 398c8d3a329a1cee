"""Says which of a model's settings are guesses, and whether they may stand if the built-in photos prove nothing."""

from collections.abc import Collection, Sequence

from sightd.models.autodetect.defaults import can_be_tried
from sightd.models.autodetect.features import GraphFeatures

INPUT_KEYS = ("colour", "mean", "scale")
# The outputs and convolutions of YOLOv3, YOLOv3-SPP and YOLOv3-tiny.
_DARKNET_NETWORKS = ((3, 75), (3, 76), (2, 13))
# The makers of these feed them in many ways.
_WITHOUT_CONVENTION = ("classifier", "ssd")


def guessed_keys(
    features: GraphFeatures, head: str, stated: Collection[str], *, anchors_guessed: bool, has_card: bool
) -> frozenset[str]:
    """`stated` has the keys that a card or a file's metadata gives."""
    if head == "yolov3" and (_is_darknets_own(features) or (has_card and features.graph.yolo)):
        return frozenset()
    keys = set(INPUT_KEYS)
    if anchors_guessed:
        # The grids of the families that have anchors look alike.
        keys |= {"anchors", "head"}
    return frozenset((keys | {"resize"}).difference(stated) if keys.difference(stated) else ())


def needs_proof(features: GraphFeatures, head: str, labels: Sequence[str], guessed: Collection[str]) -> bool:
    """For a file without a card. Its family's convention will do only where the photos cannot test it."""
    if not guessed or features.graph.yolo:
        return False
    return can_be_tried(head, labels) or "anchors" in guessed or head in _WITHOUT_CONVENTION


def _is_darknets_own(features: GraphFeatures) -> bool:
    return (len(features.blobs), len(list(features.graph.convolutions()))) in _DARKNET_NETWORKS
