"""Finds and replaces the weight arrays of any operator, through its dataclass fields."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

from sightd.graph.ops import Weights

T = TypeVar("T")


def arrays_of(holder: object) -> Iterator[Weights]:
    """Yields the arrays in the order of the fields, which is their order in a weights file."""
    if isinstance(holder, Weights):
        yield holder
    elif is_dataclass(holder):
        for field in fields(holder):
            yield from arrays_of(getattr(holder, field.name))


def with_arrays(holder: T, change: Callable[[str, Weights], Weights]) -> T:
    """Returns a copy in which each array is replaced by `change(field name, array)`."""
    if not is_dataclass(holder) or isinstance(holder, type):
        return holder
    members = {field.name: getattr(holder, field.name) for field in fields(holder)}
    changed = {
        name: change(name, member) if isinstance(member, Weights) else with_arrays(member, change)
        for name, member in members.items()
    }
    return replace(holder, **changed)
