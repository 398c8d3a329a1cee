"""Compares a picture's recorded detections with its present ones.

Thresholds, caps and suppression can turn a difference in the last digit into one box more or fewer. So an unmatched box
is accepted when one of those decisions was close, and only then.
"""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from sightd.core import limits
from sightd.core.overlap import iou
from sightd.core.records import Detection
from sightd.models.evaluation.categories import plain_name
from sightd.models.evaluation.method import CLASSES_KEPT, MIN_SCORE

Unsuppressed = Callable[[str], Sequence[Detection]]
"""Returns the present run's best boxes of a label before suppression, best first."""

# An error in pixels does not shrink with a box that the picture's edge has cut.
_MIN_SIDE = 32
# A box that is cut to less than this is about to be dropped for having no area.
_MIN_CLIPPED_SIDE = 0.1
# Some heads report only each cell's best class. Below this score, two classes are often nearly tied.
_CLASS_TIE_SCORE = 0.25
_ROUNDING = 1e-9

_plain_name = functools.lru_cache(4096)(plain_name)


@dataclass(frozen=True)
class Comparison:
    tolerance: float
    """How far a score may move, and how far an edge may move as a fraction of its box's longer side."""
    nms_iou: float
    classifies: bool = False

    def differences(
        self, recorded: Sequence[Detection], found: Sequence[Detection], unsuppressed: Unsuppressed
    ) -> list[str]:
        """Describes each difference, starting with the boxes that score highest."""
        lost, gained = [], list(found)
        for old in recorded:
            if match := next((new for new in gained if self._matches(old, new)), None):
                gained.remove(match)
            else:
                lost.append(old)

        # A box that moved looks like one that lost a tie to its neighbour, but only the latter exists before
        # suppression.
        gone = [
            old
            for old in lost
            if not self._is_marginal(old, found, gained)
            and not (self._has_suppressor(old, found) and self._is_among(old, unsuppressed))
        ]
        added = [
            new
            for new in gained
            if not self._is_marginal(new, recorded, lost) and not self._has_suppressor(new, recorded)
        ]

        pairs: list[tuple[Detection | None, Detection | None]] = []
        for old in gone:
            pairs.append((old, _take_closest(old, gained)))
        for new in added:
            if new in gained:
                pairs.append((_take_closest(new, [old for old in lost if old not in gone]), new))
        pairs.sort(key=lambda pair: -max(detection.score for detection in pair if detection))
        return [self._describe(*pair) for pair in pairs]

    def _matches(self, old: Detection, new: Detection) -> bool:
        return _same_class(old, new) and self._same_score(old, new) and self._same_place(old, new)

    def _same_score(self, old: Detection, new: Detection) -> bool:
        return abs(old.score - new.score) <= self.tolerance + _ROUNDING

    def _same_place(self, old: Detection, new: Detection) -> bool:
        max_shift = self.tolerance * max(*_sides(old), _MIN_SIDE) + _ROUNDING
        return all(abs(before - after) <= max_shift for before, after in zip(old.box, new.box, strict=True))

    def _is_marginal(self, one: Detection, others: Sequence[Detection], spare: Sequence[Detection]) -> bool:
        """Says whether the run that gave `others` may have narrowly missed `one`. `spare` are its unmatched boxes."""
        max_kept, threshold = (CLASSES_KEPT, 0.0) if self.classifies else (limits.MAX_DETECTIONS, MIN_SCORE)
        cut = min(other.score for other in others) if len(others) >= max_kept else threshold
        if not self.tolerance:
            return False
        if one.score <= cut + self.tolerance:
            return True
        if self.classifies:
            return False
        return min(_sides(one)) < _MIN_CLIPPED_SIDE or (
            one.score < _CLASS_TIE_SCORE
            and any(self._same_score(one, other) and self._same_place(one, other) for other in spare)
        )

    def _has_suppressor(self, one: Detection, others: Sequence[Detection]) -> bool:
        """Says whether one of `others` may have suppressed `one`.

        Edges within the tolerance move an IoU by twice that.
        """
        min_overlap = self.nms_iou - 2 * self.tolerance
        return self.tolerance > 0 and any(
            _same_class(one, other)
            and other.score >= one.score - self.tolerance
            and iou(one.box, other.box) > max(min_overlap, 0)
            and (self._same_score(one, other) or not self._same_place(one, other))
            for other in others
        )

    def _is_among(self, old: Detection, unsuppressed: Unsuppressed) -> bool:
        candidates = unsuppressed(old.label)
        is_beyond_limit = (
            len(candidates) >= limits.MAX_DETECTIONS and old.score <= candidates[-1].score + self.tolerance
        )
        return is_beyond_limit or any(self._matches(old, new) for new in candidates)

    def _describe(self, old: Detection | None, new: Detection | None) -> str:
        if old and new:
            if _same_class(old, new) and self._same_place(old, new):
                return f"{self._name(old)} now scores {new.score:g}"
            return f"{self._name(old)} is now {self._name(new)}"
        return " ".join(
            f"{self._name(detection)} is {verdict}" for detection, verdict in ((old, "gone"), (new, "new")) if detection
        )

    def _name(self, one: Detection) -> str:
        if self.classifies:
            return f"{one.label} (class {one.class_id}) {one.score:g}"
        return f"{one.label} {one.score:g} [{' '.join(f'{edge:g}' for edge in one.box)}]"


def _take_closest(one: Detection, others: list[Detection]) -> Detection | None:
    """Removes and returns the box of `others` that is most likely a changed version of `one`."""
    alike = [other for other in others if iou(one.box, other.box) > (0.3 if _same_class(one, other) else 0.9)]
    if not alike:
        return None
    best = max(
        alike, key=lambda other: (_same_class(one, other), iou(one.box, other.box), -abs(one.score - other.score))
    )
    others.remove(best)
    return best


def _same_class(one: Detection, other: Detection) -> bool:
    return one.class_id == other.class_id and _plain_name(one.label) == _plain_name(other.label)


def _sides(one: Detection) -> tuple[float, float]:
    return one.box[2] - one.box[0], one.box[3] - one.box[1]
