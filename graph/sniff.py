"""Recognises the files that people take for model files, and says what each really is."""

import re
from pathlib import Path

from sightd.core import limits
from sightd.core.errors import ModelError
from sightd.core.files import open_file, read_text

_BINARY_PARAM_MAGIC = b"\xdd\x85\x76\x00"
_OTHER_FORMATS = {b"PK\x03\x04": "a zip archive or a PyTorch file", b"\x1f\x8b\x08": "a gzip archive"}


def read_graph_text(path: Path) -> str:
    start = _start(path)
    _refuse_impostors(path, start, "the graph")
    if start.startswith(_BINARY_PARAM_MAGIC):
        raise ModelError(f"{path} is a binary ncnn graph (.param.bin); give the text .param it was made from")
    if not _is_text(start):
        raise ModelError(
            f"{path} holds binary data, such as weights, not a graph's text; "
            "the graph (.param or .cfg) comes first and its weights second: are they swapped?"
        )
    return read_text(path, limits.MAX_GRAPH_TEXT_BYTES, ModelError)


def check_is_weights(path: Path) -> None:
    start = _start(path)
    _refuse_impostors(path, start, "the weights")
    if start.startswith(_BINARY_PARAM_MAGIC):
        raise ModelError(f"{path} is a binary ncnn graph (.param.bin), not the weights")
    if re.search(rb"\A\W*7767517\s|^\s*\[(net|network)\]", start, re.MULTILINE):
        raise ModelError(f"{path} is a graph's text, not the weights; give the .bin or .weights file")


def _start(path: Path) -> bytes:
    with open_file(path, ModelError) as file:
        return file.read(4096)


def _is_text(start: bytes) -> bool:
    return start.startswith((b"\xff\xfe", b"\xfe\xff")) or not re.search(rb"[\x00-\x08\x0e-\x19]", start)


def _refuse_impostors(path: Path, start: bytes, wanted: str) -> None:
    text = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    if text.startswith(b"version https://git-lfs"):
        stated = re.search(rb"^size (\d{1,18})", text, re.MULTILINE)
        real = f" to fetch its {int(stated[1]):,} bytes" if stated else ""
        raise ModelError(f'{path} is a Git LFS pointer ({len(start)} bytes), not {wanted}; run "git lfs pull"{real}')
    if _is_text(start) and re.match(rb"(?is)<(!doctype|html|head|body|\?xml|!--|meta|script|div)", text):
        raise ModelError(f"{path} is a web page, not {wanted}; download the raw file instead")
    for magic, kind in _OTHER_FORMATS.items():
        if start.startswith(magic):
            raise ModelError(f"{path} is {kind}, not {wanted}; sightd reads unpacked ncnn and darknet files")
