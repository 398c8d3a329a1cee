"""The form that DeepStack's callers post. It is read in memory, to spare the board's card."""

import logging
import re

from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header

from sightd.core.errors import SourceError, excerpt

DEFAULT_CONFIDENCE = 0.4
MAX_FIELDS = 16
_MAX_HEADER_BYTES = 4096

# It warns of each malformed form, which the caller is told of anyway.
logging.getLogger("python_multipart").addHandler(logging.NullHandler())


def read_form(content_type: str, body: bytes) -> dict[str, bytes]:
    kind, parameters = parse_options_header(content_type)
    if kind.lower() != b"multipart/form-data" or not parameters.get(b"boundary"):
        raise SourceError('post a multipart/form-data form, with the picture as its file "image"')
    parts = _Parts()
    try:
        MultipartParser(
            parameters[b"boundary"],
            {
                "on_part_begin": parts.begin,
                "on_header_begin": lambda: parts.add_to_head(b"\n", 0, 1),
                "on_header_field": parts.add_to_head,
                "on_header_value": parts.add_to_head,
                "on_part_data": lambda data, start, end: parts.chunks.append(data[start:end]),
                "on_part_end": parts.end,
            },
        ).write(body)
    except FormParserError:
        raise SourceError("the multipart form is malformed") from None
    return parts.fields


def read_confidence(field: bytes) -> float:
    """A decimal comma and a percent sign can mean only one thing. A bare 40 is refused, as DeepStack does."""
    text = field[:100].decode(errors="replace").strip()
    if not text:
        return DEFAULT_CONFIDENCE
    try:
        value = float(text.removesuffix("%").replace(",", ".")) / (100 if text.endswith("%") else 1)
    except ValueError:
        value = -1
    if not 0 <= value <= 1:
        raise SourceError(f"min_confidence is {excerpt(text)}; expected a number from 0 to 1, such as 0.4, or 40%")
    return value


class _Parts:
    def __init__(self) -> None:
        self.fields: dict[str, bytes] = {}
        self.chunks: list[bytes] = []
        self._head = b""
        self._count = 0

    def begin(self) -> None:
        self.chunks, self._head, self._count = [], b"", self._count + 1
        if self._count > MAX_FIELDS:
            raise SourceError(f"the form has more than the limit of {MAX_FIELDS} fields")

    def add_to_head(self, data: bytes, start: int, end: int) -> None:
        if len(self._head) + end - start > _MAX_HEADER_BYTES:
            raise SourceError(f"a field's headers are longer than the limit of {_MAX_HEADER_BYTES:,} bytes")
        self._head += data[start:end]

    def end(self) -> None:
        if disposition := re.search(rb"(?im)^content-disposition(.*)", self._head):
            name = parse_options_header(disposition[1])[1].get(b"name", b"")
            self.fields.setdefault(name.decode(errors="replace"), b"".join(self.chunks))
