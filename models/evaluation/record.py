"""Reads and writes a run's results. docs/evaluation.md gives the format, which later releases must still read."""

import os
from dataclasses import asdict, dataclass, fields
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import SightdError
from sightd.core.files import write_atomically
from sightd.core.messages import to_json
from sightd.core.records import Detection
from sightd.models.evaluation.json_values import JsonObject, read_json
from sightd.models.evaluation.method import MAX_JSON_BYTES
from sightd.models.evaluation.pictures import check_count

FORMAT, VERSION = "sightd-record", 1
_MEANING = 'a record made by "sightd eval --record"'


@dataclass(frozen=True)
class Conditions:
    model: str
    graph_sha256: str
    weights_sha256: str
    size: str
    """The size in the form that `--size` takes."""
    backend: str
    precision: str
    sightd: str


@dataclass(frozen=True)
class PictureResult:
    """The checksum and the detections of one picture."""

    sha256: str
    detections: list[Detection]


@dataclass(frozen=True)
class Record:
    conditions: Conditions
    outcomes: dict[str, PictureResult]
    """The key is the picture's name."""


def as_stored(found: Detection) -> Detection:
    """Both sides of a comparison are rounded alike, so that a tolerance of 0 passes the same run."""
    left, top, right, bottom = (round(edge, 2) for edge in found.box)
    return Detection(found.label, found.class_id, round(found.score, 6), (left, top, right, bottom))


def read_record(path: Path) -> Record:
    top = _open_record(path)
    pictures = top.objects("pictures")
    check_count(len(pictures), path)
    outcomes = {}
    for picture in pictures:
        if picture.text("name") in outcomes:
            raise picture.wrong("name", "unique")
        if len(detections := picture.objects("detections")) > limits.MAX_DETECTIONS:
            raise picture.wrong("detections", f"at most {limits.MAX_DETECTIONS}")
        outcomes[picture.text("name")] = PictureResult(picture.text("sha256"), list(map(_detection, detections)))
    return Record(Conditions(*(top.text(field.name) for field in fields(Conditions))), outcomes)


def check_destination(path: Path) -> None:
    """Allows only a record to be replaced, so that a mistyped command cannot overwrite a picture or annotations."""
    if os.path.exists(path) and not (os.path.isfile(path) and os.path.getsize(path) == 0):
        try:
            _open_record(path)
        except SightdError as error:
            raise SightdError(f"--record replaces only a record, so choose another name: {error}") from None
    folder = next(parent for parent in Path(os.path.realpath(path)).parents if os.path.exists(parent))
    if not (folder.is_dir() and os.access(folder, os.W_OK | os.X_OK)):
        raise SightdError(f"cannot write {path}: {folder} is not a folder that this user may write")


def write_record(record: Record, path: Path) -> None:
    """Writes one picture a line, so that `diff` and `grep` are useful."""
    head = to_json({"format": FORMAT, "version": VERSION, **asdict(record.conditions)})
    with write_atomically(Path(os.path.realpath(path)) if path.is_symlink() else path) as file:
        file.write(f'{head[:-1]},"pictures":['.encode())
        for index, (name, result) in enumerate(record.outcomes.items()):
            detections = [vars(as_stored(detection)) for detection in result.detections]
            file.write(b",\n" if index else b"\n")
            file.write(to_json({"name": name, "sha256": result.sha256, "detections": detections}).encode())
        file.write(b"\n]}\n")
        if file.tell() > MAX_JSON_BYTES:
            raise SightdError(f"{path} would pass the limit of {MAX_JSON_BYTES:,} bytes; record fewer pictures")


def _open_record(path: Path) -> JsonObject:
    top = read_json(path, _MEANING)
    if top.values.get("format") != FORMAT:
        raise SightdError(f"{path} is not {_MEANING}")
    if (version := top.number("version")) > VERSION:
        raise SightdError(f"{path} is a record of version {version:g}, and this sightd reads {VERSION}; upgrade sightd")
    if version != VERSION:
        raise top.wrong("version", str(VERSION))
    return top


def _detection(stored: JsonObject) -> Detection:
    if not (class_id := stored.number("class_id")).is_integer():
        raise stored.wrong("class_id", "a whole number")
    box = stored.four_numbers("box", "[left, top, right, bottom]")
    return Detection(stored.text("label"), int(class_id), stored.number("score"), box)
