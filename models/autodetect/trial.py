"""Lets a model settle a card's guesses: each alternative runs on the built-in photos, and the one that finds most wins.

The outcome is cached by the model's checksum, so that only the first start pays for it.
"""

import contextlib
import hashlib
import json
import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path

import numpy as np

from sightd.backends.protocols import Program
from sightd.core.errors import ModelError, SightdError
from sightd.core.files import cache_root, sha256_of, write_atomically
from sightd.core.records import Floats
from sightd.imaging.letterbox import place
from sightd.imaging.preprocessing import Preprocessing
from sightd.imaging.tensor import TensorMaker
from sightd.models.autodetect.alternatives import Decoder, possible_decoders, possible_inputs
from sightd.models.autodetect.defaults import USUAL_INPUTS, can_be_tried, describe_input
from sightd.models.cards.card import ModelCard
from sightd.models.postprocess import postprocess
from sightd.plugins.protocols import Blob

log = logging.getLogger(__name__)

_CACHE_VERSION = 1
_MIN_SCORE = 0.02
# Set up rightly, the weakest models of the catalogue reach 0.23.
_MIN_MERIT = 0.15
# Within this share of the best merit, none is clearly better. A classifier has 2 subjects, and a detector has 36.
_DETECTOR_TIE, _CLASSIFIER_TIE = 0.95, 0.75
_KEYS = ("head", "anchors", "logits", "decoded", "colour", "mean", "scale")


def settle_guesses(card: ModelCard, blobs: Sequence[Blob], make_program: Callable[[], Program]) -> ModelCard:
    """`blobs` and the program are those of the card's size. Raises `ModelError` if a guess lacks the proof it needs."""
    if not card.guessed:
        return card
    if not can_be_tried(card.head, card.labels):
        return _unproven(card, "it has no label for what the built-in photos show")
    inputs, decoders = possible_inputs(card), possible_decoders(card, blobs)
    if not decoders:
        return card
    path = _cache_path(card, inputs, decoders)
    if (merits := _recall(path, (len(inputs), len(decoders)))) is None:
        log.info("trying the possible settings of %s on the built-in photos", card.name)
        merits = _measure(card, inputs, decoders, make_program())
        with contextlib.suppress(SightdError), write_atomically(path) as file:
            file.write(json.dumps({"version": _CACHE_VERSION, "merits": merits.tolist()}).encode())
    if merits.max() < _MIN_MERIT:
        return _unproven(card, "with none of the usual values does it find what the built-in photos show")

    tie = _CLASSIFIER_TIE if card.head == "classifier" else _DETECTOR_TIE
    by_input = merits.max(axis=1)
    row = _choose(by_input, tie)
    if row and card.needs_proof and np.count_nonzero(by_input >= tie * by_input[row]) > 1:
        return _unproven(card, "several other values do better on the built-in photos than the usual ones")
    return _adopt(card, inputs[row], decoders[_choose(merits[row], tie)])


def _choose(merits: Floats, tie: float) -> int:
    """The first is the guess, which stands unless it fails or another is clearly better."""
    return 0 if merits[0] >= max(_MIN_MERIT, tie * merits.max()) else int(merits.argmax())


def _measure(card: ModelCard, inputs: list[Preprocessing], decoders: list[Decoder], program: Program) -> Floats:
    """Returns each input's mean merit under each decoder."""
    # Imported here, so that a worker loads Pillow only for a trial.
    from sightd.models.autodetect.photos import collages, portraits

    pictures = portraits(len(card.labels)) if card.head == "classifier" else collages(card.labels)
    merits, rows = np.zeros((len(inputs), len(decoders)), np.float32), list(range(len(inputs)))
    for picture in pictures:
        placement = place(picture.frame.format.upright_size, card.size, card.preprocessing.resize)
        for row in rows:
            outputs = program.run(TensorMaker(inputs[row], placement).make(picture.frame))
            for column, decoder in enumerate(decoders):
                found = postprocess(decoder.head.decode(outputs, _MIN_SCORE), placement, card).detections
                # Scores above 1 are logits that were taken for probabilities.
                if found and found[0].score <= 1.001:
                    merits[row, column] += picture.merit(found) / len(pictures)
        rows = [row for row in rows if row == 0 or merits[row].max() >= merits.max() / 2]
    return merits


def _adopt(card: ModelCard, preprocessing: Preprocessing, decoder: Decoder) -> ModelCard:
    if decoder.name != card.head and "resize" in card.guessed and (usual := USUAL_INPUTS.get(decoder.name)):
        preprocessing = replace(preprocessing, resize=usual.resize, pad=usual.pad)
    findings, assumed = [], list(card.assumed)
    if preprocessing != card.preprocessing:
        findings.append(describe_input(preprocessing))
        assumed = [guess for guess in assumed if guess != describe_input(card.preprocessing)]
    if (decoder.name, decoder.options) != (card.head, card.head_options):
        options = "".join(f", {key}: {value}" for key, value in vars(decoder.options).items() if key in _KEYS)
        findings.append(f"the head {decoder.name}{options}")
        assumed = [guess for guess in assumed if " head" not in guess]
    if findings:
        log.warning("%s: using %s instead, as it does better on the built-in photos", card.name, "; ".join(findings))
    return replace(
        card,
        preprocessing=preprocessing,
        head=decoder.name,
        head_options=decoder.options,
        assumed=(*assumed, *findings),
        guessed=frozenset(),
        needs_proof=False,
    )


def _unproven(card: ModelCard, reason: str) -> ModelCard:
    keys = ", ".join(f'"{key}"' for key in _KEYS if key in card.guessed)
    if card.needs_proof:
        advice = "" if card.runtime else '; "sightd models inspect MODEL --card" drafts one'
        raise ModelError(f"{card.name} needs a card that states {keys}, as its file does not, and {reason}{advice}")
    if can_be_tried(card.head, card.labels):
        log.warning("%s may need a card that states %s: %s", card.name, keys, reason)
    return card


def _cache_path(card: ModelCard, inputs: list[Preprocessing], decoders: list[Decoder]) -> Path:
    checksums = [sha256_of(path, ModelError) for path in dict.fromkeys(card.files or ())]
    heads = [(decoder.name, decoder.options) for decoder in decoders]
    key = (version("sightd"), checksums, card.runtime, card.size, card.outputs, card.labels, inputs, heads)
    return cache_root() / "trials" / f"{hashlib.sha256(ascii(key).encode()).hexdigest()}.json"


def _recall(path: Path, shape: tuple[int, int]) -> Floats | None:
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError):
        stored = json.loads(path.read_bytes())
        if stored["version"] == _CACHE_VERSION:
            return np.array(stored["merits"], np.float32).reshape(shape)
    return None
