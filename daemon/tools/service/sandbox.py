"""Plans the mounts that give the service the files it needs in folders that its unit hides."""

import grp
import os
import pwd
import stat
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from sightd.core.errors import SightdError
from sightd.daemon.tools.service.needs import Needs

USER = "sightd"
GROUPS = (USER, "video", "render")
# Hidden by ProtectHome= and PrivateTmp=.
_HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
_HOMES = (Path("/home"), Path("/run/user"))
# systemd makes these for the service.
_OWN = tuple(map(Path, ("/var/lib/sightd", "/var/cache/sightd", "/run/sightd")))
_EMPTIED_AT_BOOT = tuple(map(Path, ("/run", "/tmp", "/dev/shm")))


@dataclass(frozen=True)
class View:
    """The part of the file system that the service can read and write."""

    mounts: tuple[Path, ...]
    follows_edits: bool
    """False if the configuration is mounted as a single file, which stays the old one when an editor replaces it."""
    writable: tuple[Path, ...] = ()
    """The folders that outputs write in. Some may not exist yet."""


def plan_view(needs: Needs) -> View:
    """Plans the mounts. Raises `SightdError` for a path that the service's user could not read or write."""
    folder, target = needs.config.parent, needs.config.resolve()
    is_private = folder in _HIDDEN or folder.parent in _HOMES or not _allows(folder, stat.S_IXOTH)
    named = [path for path in (needs.config, *needs.code, *needs.data) if os.path.exists(path)]
    wanted = [*named, *([] if is_private else [folder])]
    written = [path for path in needs.written if not any(map(path.resolve().is_relative_to, _OWN))]
    writable = _with_link_targets(written)
    hidden = {path for path in _with_link_targets(wanted) | writable if is_hidden(path)}
    tops = tuple(sorted(path for path in hidden if hidden.isdisjoint(path.parents)))
    _check_readable(named, tops)
    for path in written:
        _check_writable(path.resolve(), tops)
    mounts = tuple(path for path in tops if path not in writable)
    follows_edits = not {Path(os.path.abspath(needs.config)), target} & set(mounts)
    return View(mounts, follows_edits, tuple(sorted(writable)))


def is_hidden(path: Path) -> bool:
    return any(map(path.is_relative_to, _HIDDEN))


def is_lost_at_boot(folder: Path) -> bool:
    return any(top in folder.parents for top in _EMPTIED_AT_BOOT)


def _with_link_targets(paths: Iterable[Path]) -> set[Path]:
    return {spelling for path in paths for spelling in (Path(os.path.abspath(path)), path.resolve())}


def _check_writable(folder: Path, mounts: tuple[Path, ...]) -> None:
    """Checks that the service can reach the folder, and write in it if it exists. A missing one is made later."""
    top = next((mount for mount in mounts if folder.is_relative_to(mount)), Path("/"))
    for step in (path for path in (*reversed(folder.parents), folder) if os.path.exists(path)):
        if not step.is_dir():
            raise SightdError(f"an output cannot write in {folder}, as {step} is not a folder")
        if step != folder and step.is_relative_to(top) and not _allows(step, stat.S_IXOTH):
            raise SightdError(f'the user "{USER}" cannot reach {folder}; let others enter {step} ("chmod o+x")')
    if folder.exists() and not _allows(folder, stat.S_IRWXO):
        raise SightdError(
            f'the user "{USER}" cannot write in {folder}; give the output a path in a new folder, which is then made '
            f'for it, or open this one to the group ("groupadd --system --force {USER}", then chgrp and "chmod g+rwx")'
        )


def _check_readable(paths: Iterable[Path], mounts: tuple[Path, ...]) -> None:
    for path in map(Path.resolve, paths):
        # Above a mount, the service sees empty folders that systemd has made.
        top = next((mount for mount in mounts if path.is_relative_to(mount)), Path("/"))
        steps = [(parent, stat.S_IXOTH) for parent in reversed(path.parents) if parent.is_relative_to(top)]
        for step, access in (*steps, (path, stat.S_IROTH | (stat.S_IXOTH if path.is_dir() else 0))):
            if not _allows(step, access):
                raise SightdError(
                    f'the user "{USER}" cannot read {path}; make {step} readable to all, or, if it holds a password, '
                    f'to the group "{USER}" ("groupadd --system --force {USER}", then chgrp and "chmod g+rX")'
                )


def _allows(path: Path, access: int) -> bool:
    """Whether the service's user has `access`, given as bits for "others". An ACL is assumed to allow it."""
    status = path.stat()
    if any(user.pw_name == USER and user.pw_uid == status.st_uid for user in pwd.getpwall()):
        access <<= 6
    elif any(group.gr_name in GROUPS and group.gr_gid == status.st_gid for group in grp.getgrall()):
        access <<= 3
    return status.st_mode & access == access or _has_access_list(path)


def _has_access_list(path: Path) -> bool:
    try:
        return "system.posix_acl_access" in os.listxattr(path)
    except OSError:
        return False
