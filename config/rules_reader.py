"""Reads a camera's `labels`, `zones`, `lines` and `rules`."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import TypeVar

from sightd.config.document import Document
from sightd.config.tree import Entry, in_long_form
from sightd.core import limits
from sightd.core.errors import excerpt, suggest
from sightd.core.labels import default_event_labels, is_among, names_for, with_groups
from sightd.core.rules import CameraRules, LabelRule, Line, Zone

Place = TypeVar("Place", Zone, Line)

_ANY_LABEL = "any"


def with_event_labels(rules: CameraRules, also_named: Collection[str]) -> CameraRules:
    """Without `labels`, the usual labels make events, and so does any that the configuration names."""
    places: list[Zone | Line] = [*rules.zones.values(), *rules.lines.values()]
    named = {*also_named, *rules.label_rules, *(label for place in places for label in place.labels or ())}
    labels = {*default_event_labels(rules.model_labels), *named.intersection(rules.model_labels)}
    is_all = rules.labels or labels == set(rules.model_labels)
    return rules if is_all else replace(rules, event_labels=frozenset(with_groups(labels)))


class RulesReader:
    """Checks labels against `known`, the model's labels. That is None if the model could not be read."""

    def __init__(self, document: Document, known: Sequence[str] | None) -> None:
        self._document, self._known, self._model_labels = document, known and with_groups(known), tuple(known or ())
        self._reported: Sequence[str] | None = None

    def read(self, keys: Mapping[str, Entry], base_rules: CameraRules, shared: Entry | None = None) -> CameraRules:
        """`shared` are the rules of all cameras, which may name labels that this one does not report."""
        if "labels" in keys:
            self._check_labels(keys["labels"])
        wanted = [label for label in self._model_labels if is_among(label, base_rules.labels)]
        self._reported = base_rules.labels and [*base_rules.labels, *with_groups(wanted)]
        rules = self._label_rules(keys.get("rules"), shared)
        return replace(
            base_rules,
            zones=self._places(keys.get("zones"), Zone),
            lines=self._places(keys.get("lines"), Line),
            other_labels=rules.pop(_ANY_LABEL, LabelRule()),
            label_rules=rules,
            model_labels=self._model_labels,
        )

    def _places(self, listed: Entry | None, kind: type[Place]) -> dict[str, Place]:
        document, noun = self._document, kind.__name__.lower()
        if listed and isinstance(listed.value, list):
            document.report(listed, f'each {noun} has a name, as in "{noun}s: {{gate: [[0.1, 0.5], ...]}}"')
            return {}
        entries = document.mapping(listed) if listed else {}
        if listed and len(entries) > limits.MAX_PLACES:
            document.report(listed, f"{len(entries)} {noun}s are more than the limit of {limits.MAX_PLACES}")
            return {}
        places = {}
        for name, written in entries.items():
            self._check_name(written, name)
            entry = in_long_form(written)
            document.check_keys(entry, kind)
            keys = document.mapping(entry)
            if "labels" in keys:
                self._check_labels(keys["labels"])
            if place := document.read(entry, kind):
                places[name] = place
                if isinstance(place, Line):
                    self._check_directions(keys, place)
        return places

    def _check_directions(self, keys: Mapping[str, Entry], line: Line) -> None:
        for word in line.directions.values():
            self._check_name(keys["directions"], word)
        for key, way in (*(("directions", way) for way in line.directions), ("only", line.only)):
            if way not in (None, *line.ways):
                self._document.report(keys[key], f'this line is crossed {" or ".join(line.ways)}, never "{way}"')

    def _check_name(self, entry: Entry, name: str) -> None:
        if not name.strip() or len(name) > limits.MAX_NAME:
            self._document.report(entry, f"a name has 1 to {limits.MAX_NAME} characters")

    def _label_rules(self, listed: Entry | None, shared: Entry | None) -> dict[str, LabelRule]:
        document, rules = self._document, {}
        own = document.mapping(listed) if listed else {}
        entries = dict(shared.as_dict()) if shared else {}
        for label, entry in own.items():
            entries[label] = (
                replace(entry, value=entries[label].as_dict() | document.mapping(entry)) if label in entries else entry
            )
        written: dict[str, Entry] = {}
        common = document.mapping(entries[_ANY_LABEL]) if _ANY_LABEL in entries else {}
        for label, entry in entries.items():
            if hasattr(LabelRule, label) and not isinstance(entry.value, dict):
                document.report(entry, f'put it under a label or under "any", as in "rules: {{any: {{{label}: ...}}}}"')
                continue
            if label != _ANY_LABEL and label in own:
                self._check_labels(replace(entry, value=label))
            document.check_keys(entry, LabelRule)
            written[label] = entry
        for label in dict.fromkeys([*written, *self._model_labels]):
            # A label's settings override those of its groups, and theirs those of `any`.
            if given := [written[name] for name in names_for(label) if name in written]:
                settings = common | {key: value for entry in given for key, value in document.mapping(entry).items()}
                if rule := document.read(replace(given[-1], value=settings), LabelRule):
                    rules[label] = rule
        return rules

    def _check_labels(self, entry: Entry) -> None:
        for item in entry.value if isinstance(entry.value, list) else [entry]:
            if not isinstance(label := item.value, str):
                continue
            if self._known is not None and label not in self._known:
                advice = "write a list, as in [person, dog]" if "," in label else suggest(label, self._known)
                self._document.report(item, f"the model has no label {excerpt(label)}; {advice}")
            elif self._reported is not None and label not in self._reported:
                self._document.report(item, f'{excerpt(label)} is never reported; add it to the camera\'s "labels"')
