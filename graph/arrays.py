"""Reaches the stored arrays of any operator, through its fields."""

from collections.abc import Callable, Iterator
from dataclasses import fields, is_dataclass, replace
from typing import TypeVar

from sightd.graph.ops import Weights

T = TypeVar("T")


def arrays_of(holder: object) -> Iterator[Weights]:
    """In the order of the fields, which is the order of a weights file."""
    if isinstance(holder, Weights):
        yield holder
    elif is_dataclass(holder):
        for field in fields(holder):
            yield from arrays_of(getattr(holder, field.name))


def with_arrays(holder: T, change: Callable[[str, Weights], Weights]) -> T:
    """A copy whose arrays are what `change` makes of each field's name and array."""
    if not is_dataclass(holder) or isinstance(holder, type):
        return holder
    members = {field.name: getattr(holder, field.name) for field in fields(holder)}
    changed = {
        name: change(name, member) if isinstance(member, Weights) else with_arrays(member, change)
        for name, member in members.items()
    }
    return replace(holder, **changed)
