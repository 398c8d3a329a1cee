"""Lets the service see what it needs in the places that its unit hides, and nothing else there."""

import grp
import os
import pwd
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.daemon.service.needs import Needs

USER = "sightd"
GROUPS = (USER, "video", "render")
# By ProtectHome= and PrivateTmp=.
_HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
_HOMES = (Path("/home"), Path("/run/user"))


@dataclass(frozen=True)
class View:
    mounts: tuple[Path, ...]
    follows_edits: bool
    """Editors replace a file, and a mount of that one file goes on showing the old one."""


def plan_view(needs: Needs) -> View:
    """Raises `SightdError` for what the service's user could not read."""
    folder, target = needs.config.parent, needs.config.resolve()
    is_private = folder in _HIDDEN or folder.parent in _HOMES or not _allows(folder, stat.S_IXOTH)
    named = [path for path in (needs.config, *needs.code, *needs.data) if os.path.exists(path)]
    wanted = [*named, *([] if is_private else [folder])]
    spellings = {spelling for path in wanted for spelling in (Path(os.path.abspath(path)), path.resolve())}
    hidden = {path for path in spellings if any(map(path.is_relative_to, _HIDDEN))}
    mounts = tuple(sorted(path for path in hidden if hidden.isdisjoint(path.parents)))
    _check_readable(named, mounts)
    return View(mounts, follows_edits=not {Path(os.path.abspath(needs.config)), target} & set(mounts))


def _check_readable(paths: Iterable[Path], mounts: tuple[Path, ...]) -> None:
    for path in map(Path.resolve, paths):
        # Above a mount, the service sees empty folders that systemd has made.
        top = next((it for it in mounts if path.is_relative_to(it)), Path("/"))
        steps = [(it, stat.S_IXOTH) for it in reversed(path.parents) if it.is_relative_to(top)]
        for step, access in (*steps, (path, stat.S_IROTH | (stat.S_IXOTH if path.is_dir() else 0))):
            if not _allows(step, access):
                raise SightdError(
                    f'the user "{USER}" cannot read {path}; make {step} readable to all, or, if it holds a password, '
                    f'to the group "{USER}" ("groupadd --system --force {USER}", then chgrp and "chmod g+rX")'
                )


def _allows(path: Path, access: int) -> bool:
    """`access` is in the bits for others. An access control list is taken to be there for this purpose."""
    status = path.stat()
    if any(it.pw_name == USER and it.pw_uid == status.st_uid for it in pwd.getpwall()):
        access <<= 6
    elif any(it.gr_name in GROUPS and it.gr_gid == status.st_gid for it in grp.getgrall()):
        access <<= 3
    return status.st_mode & access == access or _has_access_list(path)


def _has_access_list(path: Path) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False
