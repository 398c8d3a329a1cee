"""What a subscriber asks for, in the one line that it may send."""

import json
from collections.abc import Collection, Iterable
from dataclasses import dataclass, fields
from typing import Annotated, Self

from annotated_types import MaxLen, MinLen

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.core.labels import is_among, with_groups
from sightd.core.messages import Message

MAX_FILTER_BYTES = 16 << 10
TYPES = ("hello", "detections", "event", "camera", "status", "gap", "error")
_ALWAYS_SENT = ("hello", "gap", "error")
_EXAMPLE = '{"cameras": ["door"], "labels": ["person"], "min_score": 0.5}'

Names = Annotated[tuple[str, ...], MinLen(1), MaxLen(256)]
"""The type of an option that narrows what an output takes."""


@dataclass(frozen=True)
class Filter:
    """None stands for all, but `status` comes only when it is named."""

    types: Collection[str] | None = None
    cameras: Collection[str] | None = None
    labels: Collection[str] | None = None
    min_score: float | None = None

    @classmethod
    def parse(cls, line: bytes) -> Self:
        if len(line) > MAX_FILTER_BYTES:
            raise SightdError(f"the filter is longer than the limit of {MAX_FILTER_BYTES:,} bytes")
        try:
            written = json.loads(line)
        except (ValueError, RecursionError):
            written = None
        if not isinstance(written, dict):
            raise SightdError(f"a filter is a JSON object on one line, such as {_EXAMPLE}")
        _check_known("key", written, [field.name for field in fields(cls)])
        types, cameras, labels = (_names(key, written.get(key)) for key in ("types", "cameras", "labels"))
        _check_known("type", types, list(TYPES))
        score = written.get("min_score")
        if score is not None and (type(score) not in (int, float) or not 0 <= score <= 1):
            raise SightdError('the filter\'s "min_score" must be a number from 0 to 1')
        return cls(types, cameras, labels, score)

    def checked_against(self, hello: Message) -> Self:
        """Refuses a camera or label that the daemon lacks, which would otherwise look like a quiet scene."""
        cameras = hello.get("cameras", {})
        _check_known("camera", self.cameras, list(cameras))
        labels = [label for owner in (hello, *cameras.values()) for label in owner.get("labels", ())]
        _check_known("label", self.labels, with_groups(labels))
        return self

    def apply(self, content: Message) -> Message | None:
        """The part of a message that was asked for. It is `content` itself when that is all of it."""
        kind = content["type"]
        if kind in _ALWAYS_SENT:
            return content
        if kind == "status" if self.types is None else kind not in self.types:
            return None
        if self.cameras is not None:
            if kind == "status":
                cameras = {name: camera for name, camera in content["cameras"].items() if name in self.cameras}
                return content | {"cameras": cameras}
            if "camera" in content and content["camera"] not in self.cameras:
                return None
        if kind == "event" and not self.has_any([content["label"], *content.get("was", ())]):
            return None
        if kind == "detections" and (self.labels is not None or self.min_score):
            return content | {"detections": list(filter(self._keeps, content["detections"]))}
        return content

    def has_any(self, labels: Iterable[str]) -> bool:
        return any(is_among(label, self.labels) for label in labels)

    def _keeps(self, found: Message) -> bool:
        return is_among(found["label"], self.labels) and found["score"] >= (self.min_score or 0)


def _names(key: str, written: object) -> frozenset[str] | None:
    if written is None:
        return None
    if not isinstance(written, list) or not written or not all(isinstance(name, str) for name in written):
        raise SightdError(f'the filter\'s "{key}" must be a list of one or more names')
    return frozenset(written)


def _check_known(noun: str, names: Collection[str] | None, known: list[str]) -> None:
    if unknown := set(names or ()).difference(known):
        name = min(unknown)
        raise SightdError(f"the filter has the unknown {noun} {excerpt(name)}; {suggest(name[:100], known)}")
