"""What the labels of different models have in common."""

import functools
import re
from collections.abc import Collection, Iterable, Sequence

PERSON, VEHICLE, BIKE, ANIMAL = "person", "vehicle", "bike", "animal"

_BIKES = "bike bicycle motorcycle motorbike motor moped scooter tricycle"
# The names in COCO, VOC, Open Images, Objects365, VisDrone, KITTI and BDD100K.
_MEMBERS = {
    PERSON: "person people persons human pedestrian rider cyclist man woman boy girl child",
    VEHICLE: f"vehicle car truck bus van suv taxi lorry pickup pickuptruck tractor ambulance {_BIKES}",
    BIKE: _BIKES,
    ANIMAL: "animal cat dog bird horse sheep cow elephant bear zebra giraffe deer fox rabbit squirrel raccoon pig goat",
}
GROUPS = {group: frozenset(members.split()) for group, members in _MEMBERS.items()}

# All spellings of COCO's labels have these.
_COCO_SAMPLE = frozenset(("person", "car", "dog", "frisbee", "toothbrush", "broccoli"))


@functools.lru_cache(4096)
def plain_name(label: str) -> str:
    return re.sub(r"[\s_-]", "", label).casefold()


@functools.lru_cache(4096)
def group_of(label: str) -> str:
    """Returns `person`, `vehicle` or `animal`. Any other label is a group of its own."""
    return next((group for group, members in GROUPS.items() if plain_name(label) in members), label)


def has_group(label: str) -> bool:
    return group_of(label) in GROUPS


@functools.lru_cache(4096)
def names_for(label: str) -> tuple[str, ...]:
    """Returns the names by which users can ask for a label: its groups, the widest first, and then its own."""
    groups = (group for group in (VEHICLE, BIKE, ANIMAL) if group != label and plain_name(label) in GROUPS[group])
    return *groups, label


def is_among(label: str, names: Collection[str] | None) -> bool:
    """None stands for all labels."""
    return names is None or any(name in names for name in names_for(label))


def with_groups(labels: Iterable[str]) -> list[str]:
    return list(dict.fromkeys(name for label in labels for name in reversed(names_for(label))))


def with_members(names: Collection[str]) -> list[str]:
    """Adds the usual spellings of each group's members, for where the model is not known."""
    members = (member for name in names if name != PERSON for member in sorted(GROUPS.get(name, ())))
    return list(dict.fromkeys([*names, *(spelt for member in members for spelt in (member, member.title()))]))


def default_event_labels(known: Sequence[str]) -> tuple[str, ...]:
    """A COCO model knows forks and frisbees, which nobody wants an alert for. Any other was chosen for its labels."""
    is_coco = _COCO_SAMPLE.issubset(map(plain_name, known))
    return tuple(label for label in known if has_group(label) or not is_coco)
