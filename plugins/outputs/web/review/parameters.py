"""Reads the queries of the routes that select events. A key with an empty value counts as absent."""

import math
import re
import time

from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException

from sightd.core.errors import SightdError, excerpt, suggest
from sightd.plugins.outputs.history.queries import Selection
from sightd.plugins.outputs.history.timeparse import parse_moment

DEFAULT_LIMIT, MAX_LIMIT = 50, 500
_NAMES = ("camera", "kind", "label", "zone", "line", "id", "visitor")


def read_selection(query: QueryParams, *other_keys: str) -> Selection:
    """A misspelt key is refused, since ignoring it would give more events than were asked for."""
    known = (*_NAMES, "since", "until", *other_keys)
    for key in query:
        if key not in (*known, "token"):
            raise HTTPException(400, f"unknown key {excerpt(key)}; {suggest(key[:100], known)}")
    cameras, kinds, labels, zones, lines, ids, visitors = ([*filter(None, query.getlist(key))] for key in _NAMES)
    since, until = read_time(query, "since"), read_time(query, "until")
    if since is not None and until is not None and since > until:
        raise HTTPException(400, "since is later than until")
    return Selection(cameras, kinds, labels, zones, lines, ids, visitors, since, until)


def read_time(query: QueryParams, key: str) -> float | None:
    """Unix seconds, or whatever `sightd events` takes."""
    if not (text := query.get(key)):
        return None
    if re.fullmatch(r"-?[0-9]+(\.[0-9]*)?", text) and math.isfinite(float(text)):
        return float(text)
    try:
        # In a query, the plus sign of an offset arrives as a space unless it was escaped.
        return parse_moment(re.sub(r"(?<=[0-9]T)(\S+) (?=[0-9:]+$)", r"\1+", text), time.time())
    except SightdError as error:
        raise HTTPException(400, f"{key}: {error}") from None


def read_limit(query: QueryParams) -> int:
    text = query.get("limit") or str(DEFAULT_LIMIT)
    if not re.fullmatch("[0-9]{1,9}", text) or not 1 <= int(text) <= MAX_LIMIT:
        raise HTTPException(400, f"limit: expected a whole number from 1 to {MAX_LIMIT}, found {excerpt(text)}")
    return int(text)
