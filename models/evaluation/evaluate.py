"""Runs one evaluation, from its files to its report."""

import os
from pathlib import Path
from typing import Any

from sightd.backends.options import compile_options
from sightd.backends.protocols import CompileOptions
from sightd.core.errors import SightdError
from sightd.models.cards.resolve import resolve_card
from sightd.models.evaluation.classifier_truth import ClassifierTruth
from sightd.models.evaluation.comparison import Comparison
from sightd.models.evaluation.detector_truth import DetectorTruth
from sightd.models.evaluation.expectation import Expectation
from sightd.models.evaluation.method import TOLERANCE
from sightd.models.evaluation.pictures import pictures_in
from sightd.models.evaluation.record import Record, check_destination, write_record
from sightd.models.evaluation.runner import Runner, classifies
from sightd.models.frame_detector import SizeChoice


def evaluate(
    model: str,
    folder: Path,
    truth: Path | None = None,
    *,
    size: SizeChoice = None,
    backend: str = "auto",
    options: CompileOptions | None = None,
    record: Path | None = None,
    expect: Path | None = None,
    tolerance: float = TOLERANCE,
) -> dict[str, Any]:
    """Returns the report that `sightd eval --json` prints. The user's files are checked before the model loads."""
    if record and expect and os.path.realpath(record) == os.path.realpath(expect):
        raise SightdError(f"--record would replace {expect}, which this run is held to; choose another name")
    if record:
        check_destination(record)
    card = resolve_card(model)
    expectation = Expectation(expect, Comparison(tolerance, card.nms_iou, classifies(card))) if expect else None
    kind_of_truth = ClassifierTruth if classifies(card) else DetectorTruth
    scorer = kind_of_truth(truth, folder, card.labels) if truth else None
    pictures = scorer.pictures if scorer else expectation.pictures_in(folder) if expectation else pictures_in(folder)

    runner = Runner(card, size, backend, options or compile_options())
    conditions = runner.conditions
    if expectation:
        expectation.warn_of_other_conditions(conditions)
    outcomes = runner.run(pictures)

    report = {"model": card.name, "size": conditions.size, "backend": conditions.backend, "pictures": len(pictures)}
    if scorer:
        report |= scorer.score([outcomes[picture.name].detections for picture in pictures])
    if expectation:
        report |= expectation.compare(runner, pictures, outcomes)
    if record:
        write_record(Record(conditions, outcomes), record)
        report["recorded"] = str(record)
    return report
