"""Recognises files that are mistaken for model files, such as Git LFS pointers and web pages."""

import re
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.files import decode, open_file, read_text

_BINARY_PARAM_MAGIC = b"\xdd\x85\x76\x00"
# The field that holds the format's version, and then the tag of another of a model's fields.
_ONNX_START = re.compile(rb"\x08[\x01-\x3f][\x12\x1a\x22\x28\x32\x3a\x42]")
_OTHER_FORMATS = {b"PK\x03\x04": "a zip archive or a PyTorch file", b"\x1f\x8b\x08": "a gzip archive"}


def is_onnx(path: Path) -> bool:
    """A download cache links to a file whose own name has no suffix, so the first bytes count too."""
    return path.suffix.lower() == ".onnx" or bool(_ONNX_START.match(_first_bytes(path)))


def check_is_onnx(path: Path) -> None:
    start = _first_bytes(path)
    _refuse_other_formats(path, start, "an ONNX model")
    if not start:
        raise ModelError(f"{path} is empty; copy or download it again")
    if not _ONNX_START.match(start):
        raise ModelError(f"{path} is not an ONNX model; export the model with format=onnx, or download it again")


def read_graph_text(path: Path) -> str:
    start = _first_bytes(path)
    _refuse_other_formats(path, start, "the graph")
    if start.startswith(_BINARY_PARAM_MAGIC):
        raise ModelError(f"{path} is a binary ncnn graph (.param.bin); give the text .param it was made from")
    if not _is_text(start):
        raise ModelError(
            f"{path} holds binary data, such as weights, not a graph's text; "
            "the graph (.param or .cfg) comes first and its weights second: are they swapped?"
        )
    return read_text(path, limits.MAX_GRAPH_TEXT_BYTES, ModelError)


def check_is_weights(path: Path) -> None:
    start = _first_bytes(path)
    _refuse_other_formats(path, start, "the weights")
    if start.startswith(_BINARY_PARAM_MAGIC):
        raise ModelError(f"{path} is a binary ncnn graph (.param.bin), not the weights")
    if re.search(r"\A\W*7767517\s|^\s*\[(net|network)\]", decode(start, "replace"), re.MULTILINE):
        raise ModelError(f"{path} is a graph's text, not the weights; give the .bin or .weights file")


def _first_bytes(path: Path) -> bytes:
    with open_file(path, ModelError) as file:
        return file.read(4096)


def _is_text(start: bytes) -> bool:
    return not re.search(r"[\x00-\x08\x0e-\x19]", decode(start, "replace"))


def _refuse_other_formats(path: Path, start: bytes, wanted: str) -> None:
    text = decode(start, "replace").lstrip()
    if text.startswith("version https://git-lfs"):
        stated = re.search(r"^size (\d{1,18})", text, re.MULTILINE)
        real = f" to fetch its {int(stated[1]):,} bytes" if stated else ""
        raise ModelError(f'{path} is a Git LFS pointer ({len(start)} bytes), not {wanted}; run "git lfs pull"{real}')
    if _is_text(start) and re.match(r"(?is)<(!doctype|html|head|body|\?xml|!--|meta|script|div)", text):
        raise ModelError(f"{path} is a web page, not {wanted}; download the raw file instead")
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise ModelError(f"{path} is {kind}, not {wanted}; sightd reads unpacked ONNX, ncnn and darknet files")
