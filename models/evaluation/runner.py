"""Runs a model over pictures by the reference method."""

import logging
from collections.abc import Sequence
from importlib.metadata import version

from tqdm import tqdm

from sightd.backends.protocols import CompileOptions
from sightd.core.errors import ModelError, SourceError
from sightd.core.files import sha256_of
from sightd.core.records import Detection
from sightd.imaging.frames import frame_from_rgb
from sightd.models.cards.card import ModelCard
from sightd.models.catalogue import cache
from sightd.models.catalogue.entries import CATALOGUE
from sightd.models.evaluation.categories import plain_name
from sightd.models.evaluation.method import CLASSES_KEPT, MIN_SCORE
from sightd.models.evaluation.pictures import Picture, indented_lines
from sightd.models.evaluation.record import Conditions, PictureResult
from sightd.models.frame_detector import FrameDetector, SizeChoice

log = logging.getLogger(__name__)


def classifies(card: ModelCard) -> bool:
    return card.head == "classifier"


class Runner:
    def __init__(self, card: ModelCard, size: SizeChoice, backend: str, options: CompileOptions) -> None:
        self._card = card
        self._detector = FrameDetector(card, size, backend, options)
        self.is_int8 = self._detector.is_int8
        graph, weights = card.files or cache.obtain(CATALOGUE[card.name])
        self.conditions = Conditions(
            model=card.name,
            graph_sha256=sha256_of(graph, ModelError),
            weights_sha256=sha256_of(weights, ModelError),
            size="fit" if self._detector.fits_frames else "{}x{}".format(*self._detector.size),
            backend=self._detector.backend,
            precision=options.precision,
            sightd=version("sightd"),
        )

    def run(self, pictures: Sequence[Picture]) -> dict[str, PictureResult]:
        """Fails if any picture is unreadable, since a score of the others would pass for that of the whole set."""
        threshold, max_kept = (0.0, CLASSES_KEPT) if classifies(self._card) else (MIN_SCORE, None)
        outcomes, problems, invalid_boxes = {}, [], 0
        with tqdm(pictures, desc=self._card.name, unit=" pictures", disable=None) as progress:
            for picture in progress:
                try:
                    rgb, digest = picture.read(), sha256_of(picture.path, SourceError)
                except SourceError as error:
                    problems.append(str(error))
                    continue
                # After an error the other pictures are only read, so that all bad ones are reported at once.
                if not problems:
                    findings = self._detector.detect(frame_from_rgb(rgb), threshold)
                    outcomes[picture.name] = PictureResult(digest, findings.detections[:max_kept])
                    invalid_boxes += findings.invalid_boxes
        if problems:
            raise SourceError(
                f"there is no result, as {len(problems):,} of {len(pictures):,} pictures cannot be used:"
                + indented_lines(problems)
            )
        if invalid_boxes:
            log.warning("dropped %d boxes that were not finite or had no area", invalid_boxes)
        return outcomes

    def unsuppressed(self, picture: Picture, label: str) -> list[Detection]:
        """Runs the picture again, and lets one label's boxes overlap."""
        labels = {known for known in self._card.labels if plain_name(known) == plain_name(label)}
        return self._detector.detect(frame_from_rgb(picture.read()), MIN_SCORE, labels, nms_iou=1).detections
