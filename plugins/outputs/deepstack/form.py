"""The form that DeepStack's callers post."""

import logging
import sys

from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request

from sightd.core.errors import SourceError, excerpt

DEFAULT_CONFIDENCE = 0.4
MAX_FIELDS = 16

# It warns of each malformed form, which the caller is told of anyway.
logging.getLogger("python_multipart").addHandler(logging.NullHandler())


async def read_form(request: Request) -> dict[str, bytes]:
    if not request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
        raise SourceError('post a multipart/form-data form, with the picture as its file "image"')
    parser = MultiPartParser(request.headers, request.stream(), max_files=MAX_FIELDS, max_fields=MAX_FIELDS)
    # Files stay in memory, to spare the board's card.
    parser.spool_max_size = sys.maxsize
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise SourceError(f"the form cannot be read: {error.message}") from None
    fields = {name: value.encode() if isinstance(value, str) else await value.read() for name, value in form.items()}
    await form.close()
    if len(form.multi_items()) > MAX_FIELDS:
        raise SourceError(f"the form has more than the limit of {MAX_FIELDS} fields")
    if not fields.get("image") or isinstance(form["image"], str):
        raise SourceError('the form has no file "image"')
    return fields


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
