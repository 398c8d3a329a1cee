"""Gives the service the device nodes that its models' runtimes declare."""

import grp
import os
import stat
from collections.abc import Iterable
from typing import NamedTuple

from sightd.core.errors import SightdError
from sightd.models.cards.card import ModelCard
from sightd.models.runtime_model import device_nodes
from sightd.plugins.registry import RUNTIMES

_READ_WRITE_BY_GROUP, _READ_WRITE_BY_ALL = stat.S_IRGRP | stat.S_IWGRP, stat.S_IROTH | stat.S_IWOTH


class DeviceAccess(NamedTuple):
    allowed: tuple[str, ...] = ()
    """Paths and classes, as `DeviceAllow=` takes them."""
    groups: tuple[str, ...] = ()


def device_access(cards: Iterable[ModelCard]) -> DeviceAccess:
    allowed, groups = set[str](), set[str]()
    for runtime in {card.runtime.name for card in cards if card.runtime}:
        nodes = device_nodes(runtime)
        usable = {node: needed for node in nodes if (needed := _groups_for(node)) is not None}
        if nodes and not usable:
            raise SightdError(
                f'the service could not open {nodes[0]} for the runtime "{runtime}"; give it a group other than root '
                'with a udev rule, such as GROUP="video", MODE="0660"'
            )
        groups.update(*usable.values())
        named = (path for path in RUNTIMES.load(runtime).devices if "*" not in path)
        # A USB device gets another node whenever it is plugged in or loads its firmware.
        allowed.update("char-usb_device" if path.startswith("/dev/bus/usb/") else path for path in (*named, *usable))
    return DeviceAccess(tuple(sorted(allowed)), tuple(sorted(groups)))


def _groups_for(node: str) -> list[str] | None:
    """Returns the groups that it takes to open the node, or None if only root can."""
    status = os.stat(node)
    if status.st_mode & _READ_WRITE_BY_ALL == _READ_WRITE_BY_ALL:
        return []
    if not status.st_gid or status.st_mode & _READ_WRITE_BY_GROUP != _READ_WRITE_BY_GROUP:
        return None
    return [next((group.gr_name for group in grp.getgrall() if group.gr_gid == status.st_gid), str(status.st_gid))]
