"""Lets the service see what it needs in the places that its unit hides, and nothing else there."""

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
# By ProtectHome= and PrivateTmp=.
_HIDDEN = tuple(map(Path, ("/home", "/root", "/run/user", "/tmp", "/var/tmp")))
_HOMES = (Path("/home"), Path("/run/user"))
# systemd makes these for the service.
_OWN = tuple(map(Path, ("/var/lib/sightd", "/var/cache/sightd", "/run/sightd")))
_EMPTIED_AT_BOOT = tuple(map(Path, ("/run", "/tmp", "/dev/shm")))


@dataclass(frozen=True)
class View:
    mounts: tuple[Path, ...]
    follows_edits: bool
    """Editors replace a file, and a mount of that one file goes on showing the old one."""
    writable: tuple[Path, ...] = ()
    """Some may not exist yet."""


def plan_view(needs: Needs) -> View:
    """Raises `SightdError` for what the service's user could not read or write."""
    folder, target = needs.config.parent, needs.config.resolve()
    is_private = folder in _HIDDEN or folder.parent in _HOMES or not _allows(folder, stat.S_IXOTH)
    named = [path for path in (needs.config, *needs.code, *needs.data) if os.path.exists(path)]
    wanted = [*named, *([] if is_private else [folder])]
    written = [path for path in needs.written if not any(map(path.resolve().is_relative_to, _OWN))]
    writable = _spellings(written)
    hidden = {path for path in _spellings(wanted) | writable if is_hidden(path)}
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
    return any(it in folder.parents for it in _EMPTIED_AT_BOOT)


def _spellings(paths: Iterable[Path]) -> set[Path]:
    return {spelling for path in paths for spelling in (Path(os.path.abspath(path)), path.resolve())}


def _check_writable(folder: Path, mounts: tuple[Path, ...]) -> None:
    """One that is missing is made for the service. One that is there is the user's, and stays as it is."""
    top = next((it for it in mounts if folder.is_relative_to(it)), Path("/"))
    for step in (it for it in (*reversed(folder.parents), folder) if os.path.exists(it)):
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
