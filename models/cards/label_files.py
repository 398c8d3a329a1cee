"""Reads class names in the forms that darknet, Coral, Frigate, TensorFlow and Ultralytics keep them in."""

import csv
import json
import re
from collections.abc import Iterable
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError, excerpt
from sightd.core.files import read_text

UNUSED = "n/a"
"""The label of a class id that a file skips."""
_PLACEHOLDERS = (UNUSED, "???", "background", "unlabeled")
# Those of Ultralytics, Frigate+, Hugging Face and Hailo.
_KEYS_OF_NAMES = ("names", "labelMap", "id2label", "labels")
# A spreadsheet may quote either field, add empty ones, and write 1 as 1.0.
_NUMBERED_LINE = re.compile(r"\"?([0-9]{1,9})(?:\.0)?\"?[ :,;]+([\"']?)(\S.*)\2")
_ID_TITLE = re.compile(r"(?i)(\b|_)(id|idx|index)\b")
# What Python prints of a model's names.
_LITERAL = re.compile(r"""\s*(\{\s*["']?[0-9]|\[\s*["'])""")


def read_labels(path: Path) -> tuple[str, ...]:
    """Returns the names by class id."""
    text = read_text(path, limits.MAX_YAML_BYTES, ModelError)
    if path.suffix.lower() in (".json", ".yaml", ".yml") or _LITERAL.match(text):
        return _from_document(path, text)
    if re.search(r"(?m)^\s*item\s*\{", text):
        return _by_id(path, map(_tensorflow_item, re.findall(r"item\s*\{([^{}]*)", text)))
    if names := re.search(r"(?m)^[ \t]*names[ \t]*=(.*)", text):
        raise ModelError(f"{path} is darknet's .data file; give the file that it names, {excerpt(names[1].strip())}")
    return _from_lines(path, text)


def label_choices(labels: tuple[str, ...]) -> list[tuple[str, ...]]:
    """Returns the labels as they are, without a leading background, and without any unused id."""
    named = tuple(label for label in labels if not is_placeholder(label))
    return [choice for choice in (labels, labels[is_placeholder(labels[0]) :], named) if choice]


def fit_labels(labels: tuple[str, ...], classes: int) -> tuple[str, ...]:
    return next((choice for choice in label_choices(labels) if len(choice) == classes), labels)


def by_coco_id(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Frigate's list of COCO's 91 categories counts from 0, where COCO's own ids count from 1."""
    is_frigates = len(labels) == 91 and (labels[0], labels[89]) == ("person", "toothbrush")
    return (UNUSED, *labels[:-1]) if is_frigates else labels


def is_placeholder(label: str) -> bool:
    return label.strip("_").lower() in _PLACEHOLDERS


def _from_lines(path: Path, text: str) -> tuple[str, ...]:
    lines = [" ".join(line.split()).rstrip(",; ") for line in text.split("\n")]
    for number, line in enumerate(lines, 1):
        if not line.isprintable():
            raise ModelError(f"{path}:{number}: holds control characters; a labels file has one name a line")
    if not (lines := list(filter(None, lines))):
        raise ModelError(f"{path} names no labels; a labels file has one name a line")
    pairs = _table_columns(text) or _numbered_lines(path, [line for line in lines if not line.startswith("#")])
    return _by_id(path, pairs) if _are_ids(pairs) else tuple(lines)


def _numbered_lines(path: Path, lines: list[str]) -> list[tuple[str, str]]:
    """Returns each line's number and name, or nothing for a list of plain names."""
    pairs = [(match[1], match[3]) for line in lines if (match := _NUMBERED_LINE.fullmatch(line))]
    others = [line for line in lines if not _NUMBERED_LINE.fullmatch(line)]
    counts_from_zero = {int(number) for number, _ in pairs} >= {0, 1}
    if others and others[0] == lines[0] and (counts_from_zero or _ID_TITLE.search(lines[0])):
        # The first line is a header.
        del others[0]
    if others and counts_from_zero and len(pairs) > len(others):
        raise ModelError(f"{path}: {excerpt(others[0])} is not a class id with a name, as the other lines are")
    return [] if others else pairs


def _are_ids(pairs: list[tuple[str, str]]) -> bool:
    """A number can also be a part of each name, as in "1 cent", "2 cent" and "10 cent"."""
    first = min((int(number) for number, _ in pairs), default=None)
    return first == 0 or (first == 1 and len({name for _, name in pairs}) == len(pairs))


def _table_columns(text: str) -> list[tuple[str, str]]:
    """Returns the ids and names of a table with a header row. It may have other columns, in any order."""
    lines = [line for line in text.split("\n") if line.strip(",; \t") and not line.startswith("#")]
    for delimiter in ",;\t":
        try:
            rows = [[field.strip() for field in row] for row in csv.reader(lines, delimiter=delimiter)]
        except csv.Error:
            continue
        if len(columns := list(zip(*rows, strict=False))) < 2 or max(map(len, rows)) > len(rows[0]):
            continue
        ids = max(columns, key=lambda column: bool(_ID_TITLE.search(column[0])))
        texts = [column for column in columns if not all(map(str.isdecimal, column[1:]))]
        if texts and not ids[0].isdecimal() and all(re.fullmatch("[0-9]{1,9}", number) for number in ids[1:]):
            names = max(texts, key=lambda column: "name" in column[0].lower())
            return list(zip(ids[1:], names[1:], strict=True))
    return []


def _from_document(path: Path, text: str) -> tuple[str, ...]:
    names = _parse_json(path, text) if path.suffix.lower() == ".json" else _parse_yaml(path)
    if isinstance(names, dict):
        names = next((names[key] for key in _KEYS_OF_NAMES if key in names), names)
    if isinstance(names, list):
        return _by_id(path, ((str(class_id), name) for class_id, name in enumerate(names)))
    return _by_id(path, names.items() if isinstance(names, dict) else ())


def _parse_json(path: Path, text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as cause:
        raise ModelError(f"{path} is not valid JSON: {cause}") from None


def _parse_yaml(path: Path) -> object:
    # Imported here, so that a worker does not load PyYAML.
    from sightd.config.tree import read_tree

    return read_tree(path).plain()


def _tensorflow_item(item: str) -> tuple[str, str]:
    fields = {key: value.strip("\"'") for key, value in re.findall(r"""(\w+)\s*:\s*("[^"]*"|'[^']*'|\d+)""", item)}
    return fields.get("id", ""), fields.get("display_name") or fields.get("name", "")


def _by_id(path: Path, pairs: Iterable[tuple[str, object]]) -> tuple[str, ...]:
    names: dict[int, str] = {}
    for number, name in pairs:
        if not re.fullmatch("[0-9]{1,9}", number) or int(number) >= limits.MAX_CHANNELS:
            expected = f'class ids below {limits.MAX_CHANNELS:,} with their names, alone or under "names"'
            raise ModelError(f"{path}: expected {expected}, not {excerpt(number)}")
        if int(number) in names:
            raise ModelError(f"{path}: class {number} is named twice")
        label = " ".join(str(name).split()) if isinstance(name, str | int) else ""
        if not label or not label.isprintable():
            raise ModelError(f"{path}: class {number} needs a name of printable text")
        names[int(number)] = label
    if not names:
        raise ModelError(f'{path} names no labels; expected a list, or class ids with names, as in "0: person"')
    return tuple(names.get(class_id, UNUSED) for class_id in range(max(names) + 1))
