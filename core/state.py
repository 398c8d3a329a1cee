"""The state folder, which holds what sightd keeps between runs."""

import contextlib
import hashlib
import os
import stat
from pathlib import Path

SERVICE_STATE = Path("/var/lib/sightd")
FILE_MODE, FOLDER_MODE = 0o640, 0o750
_JOURNAL = "state.log"


def daemon_state() -> Path:
    """The folder that systemd made for the service, and otherwise the user's own."""
    given = (Path(folder) for folder in os.environ.get("STATE_DIRECTORY", "").split(":"))
    return next((folder for folder in given if folder.name == SERVICE_STATE.name), None) or user_state()


def user_state() -> Path:
    return Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")).absolute() / "sightd"


def state_file(config: Path, name: str = _JOURNAL, state: Path | None = None) -> Path:
    """Each configuration has its own. A link keeps it when it is pointed at another edition of the file."""
    path = os.path.join(os.path.realpath(config.parent), config.name)
    return (state or daemon_state()) / "daemons" / hashlib.sha256(os.fsencode(path)).hexdigest()[:16] / name


def find_state_file(config: Path, name: str = _JOURNAL) -> Path:
    """The service's, so that a command sees what the service runs; else this user's, or that of sudo's caller."""
    states = [SERVICE_STATE, daemon_state()]
    if caller := os.environ.get("SUDO_USER"):
        states.append(Path(os.path.expanduser(f"~{caller}/.local/state/sightd")))
    files = (state_file(config, name, state) for state in states)
    return next(filter(os.path.exists, files), state_file(config, name))


def is_writable(path: Path) -> bool:
    """Whether this user could write or create it."""
    nearest = next(place for place in (path, *path.absolute().parents) if os.path.exists(place))
    if os.path.isdir(nearest):
        return os.access(nearest, os.W_OK | os.X_OK)
    return nearest == path and os.access(path, os.W_OK) and is_writable(path.parent)


def is_state_fault(destination: object) -> bool:
    """Whether that is a path which cannot be written because the state folder, or its whole disk, is read-only."""
    if not isinstance(destination, Path) or is_writable(destination):
        return False
    return destination.is_relative_to(daemon_state()) or not is_writable(daemon_state())


def make_folder(folder: Path) -> None:
    """The user's state folder is closed to others, since it shows who came and went."""
    if folder.is_relative_to(user_state()):
        user_state().mkdir(0o700, parents=True, exist_ok=True)
    for missing in reversed([parent for parent in folder.parents if not os.path.exists(parent)]):
        missing.mkdir(FOLDER_MODE, exist_ok=True)
    folder.mkdir(FOLDER_MODE, exist_ok=True)


def close_to_others(*paths: Path) -> None:
    """Passes over what is missing or another user's, and over disks that have no modes."""
    for path in paths:
        with contextlib.suppress(OSError):
            path.chmod(path.stat().st_mode & ~stat.S_IRWXO)
