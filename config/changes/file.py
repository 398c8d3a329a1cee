"""The file in the state folder that holds a configuration's changes. It is not meant to be edited."""

import json
import os
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

from sightd.config.changes.records import Change
from sightd.core import limits
from sightd.core.errors import SightdError
from sightd.core.files import read_text, write_atomically
from sightd.core.state import SERVICE_STATE, daemon_state, find_state_file, make_folder, state_file

VERSION = 1
_NAME = "changes.json"
_SERVICE_UNIT = Path("/etc/systemd/system/sightd.service")


def changes_file(config: Path, state: Path) -> Path:
    return state_file(config, _NAME, state)


def find_changes_file(config: Path) -> Path:
    return find_state_file(config, _NAME)


def is_closed_to_this_user(config: Path) -> bool:
    """Whether the service runs that configuration, and may have changes that cannot be seen from here."""
    if os.geteuid() == 0 or daemon_state() == SERVICE_STATE:
        return False
    try:
        return os.fsencode(config.absolute()) in _SERVICE_UNIT.read_bytes()
    except OSError:
        return False


def read_changes(path: Path) -> list[Change]:
    if not os.path.exists(path):
        return []
    text = read_text(path, limits.MAX_YAML_BYTES, SightdError)
    try:
        saved = json.loads(text)
        if saved["version"] == VERSION:
            return [Change(**row | {"setting": tuple(row["setting"])}) for row in saved["changes"]]
    except (ValueError, TypeError, KeyError, RecursionError, SightdError):
        raise SightdError(f"{path} is damaged; delete it to go back to the configuration alone") from None
    raise SightdError(f"{path} is from a newer sightd; upgrade, or delete it")


def write_changes(path: Path, changes: Iterable[Change]) -> None:
    data = json.dumps({"version": VERSION, "changes": [asdict(change) for change in changes]}).encode()
    if len(data) > limits.MAX_YAML_BYTES:
        raise SightdError(f"the changes pass their limit of {limits.MAX_YAML_BYTES:,} bytes; move them to the YAML")
    try:
        make_folder(path.parent)
        with write_atomically(path) as file:
            file.write(data)
        # Until the new name is on the disk, a power cut would bring back the old file.
        folder = os.open(path.parent, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as cause:
        raise SightdError(f"cannot write {path}: {cause.strerror}") from None
