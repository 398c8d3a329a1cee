"""Reads a folder that Ultralytics exported: an ncnn pair, with a metadata.yaml in place of a card."""

import os
import re
from dataclasses import asdict
from pathlib import Path

from sightd.config.tree import Entry, read_tree
from sightd.core.errors import ModelError, excerpt
from sightd.core.records import Size
from sightd.graph.files import load_graph, weights_beside
from sightd.imaging.preprocessing import Preprocessing
from sightd.models.autodetect.complete import CardFields, complete_card
from sightd.models.autodetect.defaults import ULTRALYTICS_INPUT
from sightd.models.cards.card import ModelCard, ModelFiles

_GRAPH = "model.ncnn.param"
_TASKS = {"detect": ("yolov8", ULTRALYTICS_INPUT), "classify": ("classifier", Preprocessing(resize="crop"))}
_KEY_OF_SETTING = {"size": "imgsz", "labels": "names", "head": "task"}


def read_export(path: Path, graph_path: Path | None) -> ModelCard:
    """`path` is the metadata. With no `graph_path`, the graph is the one beside it."""
    metadata = _Metadata(path)
    head, preprocessing = _TASKS[metadata.task()]
    size, labels = metadata.size(), metadata.labels()

    graph_path = graph_path or _only_graph(path.parent)
    graph = load_graph(graph_path, None)
    colour = {"colour": "grey"} if graph.channels == 1 else {}
    stated = CardFields(size=size, preprocessing=asdict(preprocessing) | colour, labels=labels, head=head)
    name = Path(os.path.abspath(path.parent)).name.removesuffix("_ncnn_model") or graph_path.stem
    try:
        return complete_card(ModelFiles(graph_path, weights_beside(graph_path)), graph, name, stated)
    except ModelError as error:
        raise metadata.error(_KEY_OF_SETTING.get(error.setting, "task"), str(error)) from None


def _only_graph(folder: Path) -> Path:
    found = [path for path in folder.glob("*.param") if not path.name.startswith(".")]
    found = [path for path in found if path.name == _GRAPH] or found
    if len(found) != 1:
        advice = f"name one of its {len(found)} .param files" if found else "export the model with format=ncnn"
        raise ModelError(f"{folder} has no {_GRAPH}; {advice}")
    return found[0]


class _Metadata:
    """An export's metadata.yaml. Unknown keys are ignored, since each release of Ultralytics adds some."""

    def __init__(self, path: Path) -> None:
        root = read_tree(path).value
        self._path = path
        self._entries = root if isinstance(root, dict) else {}
        if missing := [key for key in ("task", "imgsz", "names") if key not in self._entries]:
            raise ModelError(f'{path}: "{missing[0]}" is missing; an Ultralytics export states task, imgsz and names')

    def error(self, key: str, problem: str) -> ModelError:
        return ModelError(f"{self._path}:{self._entries[key].line}: {key}: {problem}")

    def task(self) -> str:
        task = _text(self._entries["task"])
        if task.lower() not in _TASKS:
            raise self.error("task", f"sightd decodes {' and '.join(_TASKS)} models, not {excerpt(task)}")
        if _text(self._entries.get("end2end")).lower() == "true":
            raise self.error("end2end", "sightd cannot decode an end-to-end export; export it with end2end=False")
        return task.lower()

    def size(self) -> Size:
        entry = self._entries["imgsz"]
        sides = [_text(side) for side in (entry.value if isinstance(entry.value, list) else [entry])]
        if len(sides) not in (1, 2) or not all(re.fullmatch("[0-9]{1,9}", side) for side in sides):
            raise self.error("imgsz", "expected a whole number, or two as [height, width]")
        return int(sides[-1]), int(sides[0])

    def labels(self) -> tuple[str, ...]:
        """Reads the labels from a mapping of class ids to names, in any order, or from a list."""
        names = self._entries["names"].value
        if not names or isinstance(names, str):
            raise self.error("names", 'expected each class id with its name, as in "0: person"')
        by_id = names if isinstance(names, dict) else {str(class_id): name for class_id, name in enumerate(names)}
        labels = tuple(_text(by_id.get(str(class_id))) for class_id in range(len(by_id)))
        if "" in labels:
            raise self.error("names", f"class {labels.index('')} has no name; the ids run from 0 to {len(labels) - 1}")
        return labels


def _text(entry: Entry | None) -> str:
    return " ".join(entry.value.split()) if entry and isinstance(entry.value, str) else ""
