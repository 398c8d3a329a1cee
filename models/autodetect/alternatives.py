"""The other values that a card's guessed settings could have."""

import itertools
from collections.abc import Collection, Iterator, Sequence
from dataclasses import fields, replace
from typing import Any, NamedTuple

from sightd.core.errors import ModelError
from sightd.core.records import Size
from sightd.imaging.preprocessing import Colour, Preprocessing
from sightd.models.autodetect.defaults import HEAD_DEFAULTS, NORMALISATIONS
from sightd.models.cards.card import ModelCard
from sightd.plugins.heads.anchors import YOLOV3_ANCHORS, YOLOV3_TINY_ANCHORS, YOLOV7_ANCHORS
from sightd.plugins.heads.fastestv2 import FASTESTV2_ANCHORS
from sightd.plugins.protocols import Blob, Head
from sightd.plugins.registry import HEADS

OPTION_VALUES: dict[str, tuple[object, ...]] = {
    "anchors": (YOLOV3_ANCHORS, YOLOV7_ANCHORS, YOLOV3_TINY_ANCHORS, FASTESTV2_ANCHORS),
    "decoded": (False, True),
    "logits": (False, True),
}
DETECTOR_HEADS = tuple(name for name in HEAD_DEFAULTS if name != "classifier")


class Decoder(NamedTuple):
    name: str
    options: Any
    head: Head


def possible_inputs(card: ModelCard) -> list[Preprocessing]:
    """The card's own comes first."""
    own, inputs = card.preprocessing, [card.preprocessing]
    colours: tuple[Colour, ...] = ("rgb", "bgr") if "colour" in card.guessed and own.channels == 3 else (own.colour,)
    for colour, (mean, scale) in itertools.product(colours, NORMALISATIONS):
        if max(len(mean), len(scale)) <= own.channels:
            order = -1 if colour == "bgr" else 1
            values: dict[str, Any] = {"colour": colour, "mean": mean[::order], "scale": scale[::order]}
            inputs.append(replace(own, **{key: value for key, value in values.items() if key in card.guessed}))
    return list(dict.fromkeys(inputs))


def possible_decoders(card: ModelCard, blobs: Sequence[Blob]) -> list[Decoder]:
    """Those that can read the blobs. The card's own comes first, if it is one of them."""
    names = dict.fromkeys((card.head, *(DETECTOR_HEADS if "head" in card.guessed else ())))
    own = vars(card.head_options)
    return [
        decoder
        for name in names
        for decoder in fitting_decoders(name, own, card.guessed, blobs, card.size, card.labels)
    ]


def fitting_decoders(
    name: str, own: dict[str, Any], guessed: Collection[str], blobs: Sequence[Blob], size: Size, labels: Sequence[str]
) -> Iterator[Decoder]:
    """Varies each option of the head that is guessed, or that is not among the `own` values."""
    head_type, choices = HEADS.load(name), {}
    for key in (field.name for field in fields(head_type.Options)):
        others = OPTION_VALUES.get(key, ()) if key in guessed or key not in own else ()
        if values := [own[key], *(value for value in others if value != own[key])] if key in own else list(others):
            choices[key] = values
    for combination in itertools.product(*choices.values()):
        options = head_type.Options(**dict(zip(choices, combination, strict=True)))
        try:
            head = head_type(options, blobs, size, len(labels))
        except ModelError:
            continue
        yield Decoder(name, options, head)
