"""The state folder, which holds what sightd keeps between runs."""

import os
from pathlib import Path

SERVICE_STATE = Path("/var/lib/sightd")


def daemon_state() -> Path:
    """The folder that systemd made for the service, and otherwise the user's own."""
    given = (Path(folder) for folder in os.environ.get("STATE_DIRECTORY", "").split(":"))
    return next((folder for folder in given if folder.name == SERVICE_STATE.name), None) or user_state()


def user_state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")).absolute() / "sightd"


def make_folder(folder: Path) -> None:
    """The user's state folder is closed to others, since it shows who came and went."""
    if folder.is_relative_to(user_state()):
        user_state().mkdir(0o700, parents=True, exist_ok=True)
    folder.mkdir(parents=True, exist_ok=True)
