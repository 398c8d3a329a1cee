"""The lists of names that narrow what an output takes."""

from typing import Annotated

from annotated_types import MaxLen, MinLen

Names = Annotated[tuple[str, ...], MinLen(1), MaxLen(256)]


def as_set(names: Names | None) -> frozenset[str] | None:
    return None if names is None else frozenset(names)
