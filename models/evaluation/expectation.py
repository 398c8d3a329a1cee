"""Compares a whole run with a record."""

import functools
import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from sightd.core.errors import SourceError, excerpt, printable
from sightd.models.evaluation.comparison import Comparison
from sightd.models.evaluation.method import INT8_TOLERANCE
from sightd.models.evaluation.pictures import Picture, locate, picture_at, pictures_in
from sightd.models.evaluation.record import Conditions, PictureResult, as_stored, read_record
from sightd.models.evaluation.runner import Runner

log = logging.getLogger(__name__)


class Expectation:
    def __init__(self, path: Path, comparison: Comparison) -> None:
        self._path, self._comparison = path, comparison
        self._record = read_record(path)

    def pictures_in(self, folder: Path) -> list[Picture]:
        """Lists the folder's pictures, and the recorded ones in its subfolders, which annotations may have named."""
        found = (locate(name, folder) for name in self._record.outcomes if "/" in name)
        nested = [picture_at(path, folder) for path in found if path]
        try:
            return list({picture.name: picture for picture in (*pictures_in(folder), *nested)}.values())
        except SourceError:
            if nested:
                return nested
            raise

    def warn_of_other_conditions(self, now: Conditions) -> None:
        """Other conditions are not a failure: a converted or quantised model may be compared with the original's
        record.
        """
        for change in self._changes(now):
            log.warning("%s", change)

    def compare(
        self, runner: Runner, pictures: Sequence[Picture], outcomes: Mapping[str, PictureResult]
    ) -> dict[str, Any]:
        differences = {picture.name: self._differences(runner, picture, outcomes[picture.name]) for picture in pictures}
        differences |= {
            name: ["recorded, but not in this run"] for name in self._record.outcomes if name not in outcomes
        }
        if any(differences.values()) and self._may_round_otherwise(runner):
            log.warning(
                "two backends round an int8 model differently, so small differences are no fault; "
                "try --tolerance %g, or hold this backend to a record of its own",
                INT8_TOLERANCE,
            )
        return {
            "expected": str(self._path),
            "recorded_backend": self._record.conditions.backend,
            "tolerance": self._comparison.tolerance,
            "changed_conditions": self._changes(runner.conditions),
            "compared": len(differences),
            "differing": [{"picture": name, "differences": texts} for name, texts in differences.items() if texts],
        }

    def _differences(self, runner: Runner, picture: Picture, result: PictureResult) -> list[str]:
        if (recorded := self._record.outcomes.get(picture.name)) is None:
            return ["not in the record"]
        if recorded.sha256 != result.sha256:
            return ["the file is not the one that was recorded"]
        unsuppressed = functools.cache(functools.partial(runner.unsuppressed, picture))
        return self._comparison.differences(recorded.detections, list(map(as_stored, result.detections)), unsuppressed)

    def _may_round_otherwise(self, runner: Runner) -> bool:
        is_other_backend = runner.conditions.backend != self._record.conditions.backend
        is_same_model = not self._changes(runner.conditions)
        return runner.is_int8 and is_other_backend and is_same_model and self._comparison.tolerance < INT8_TOLERANCE

    def _changes(self, now: Conditions) -> list[str]:
        then, changes = self._record.conditions, []
        if (then.graph_sha256, then.weights_sha256) != (now.graph_sha256, now.weights_sha256):
            other = "other files of this model" if then.model == now.model else f"the model {excerpt(then.model)}"
            changes.append(f"{self._path} was recorded with {other}, and this run is of {excerpt(now.model)}")
        if then.size != now.size:
            changes.append(
                f"{self._path} was recorded at the size {printable(then.size)}, and this run is at {now.size}"
            )
        return changes
