"""The lists of names that narrow what an output takes."""

from collections.abc import Collection

MAX_NAMES = 256


def check_lists(**lists: Collection[str] | None) -> None:
    for key, names in lists.items():
        if names is not None and not 0 < len(names) <= MAX_NAMES:
            raise ValueError(f"{key}: expected from 1 to {MAX_NAMES} names")


def as_set(names: Collection[str] | None) -> frozenset[str] | None:
    return None if names is None else frozenset(names)
