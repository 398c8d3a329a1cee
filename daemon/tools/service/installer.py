"""Installs and removes the units. With a `root` other than /, only files change and systemctl is not run."""

import contextlib
import logging
import os
import pwd
import subprocess
from pathlib import Path

from sightd.config.changes.file import changes_file, find_changes_file, read_changes, write_changes
from sightd.core.errors import SightdError
from sightd.core.files import write_atomically
from sightd.core.state import SERVICE_STATE
from sightd.daemon.tools.service.needs import find_needs, under
from sightd.daemon.tools.service.sandbox import GROUPS, USER, View, is_lost_at_boot, plan_view
from sightd.daemon.tools.service.units import SERVICE, SIGNATURE, SOCKET, render_units

log = logging.getLogger(__name__)

_UNITS = Path("/etc/systemd/system")
_TARGETS = {SOCKET: "sockets.target", SERVICE: "multi-user.target"}


def units_for(config: Path, root: Path) -> dict[str, str]:
    """Checks the configuration and returns the units by name, without installing them."""
    return _plan(config, root)[0]


def _plan(config: Path, root: Path) -> tuple[dict[str, str], View]:
    needs = find_needs(config, root)
    view = plan_view(needs)
    if not view.follows_edits:
        log.warning(
            "the service may not see the folder %s, so an edit of %s needs a restart; to use reload, "
            "keep it in a folder of its own, such as /etc/sightd",
            *(needs.config.parent, needs.config.name),
        )
    for folder in filter(is_lost_at_boot, view.writable):
        log.warning(
            "%s may be gone after a reboot, and the service cannot make it again; "
            "use a place in /run/sightd or /var/lib/sightd, or list it in /etc/tmpfiles.d",
            folder,
        )
    return render_units(needs, view), view


def install(config: Path, root: Path) -> list[Path]:
    """Makes the user, writes and enables the units, and starts the service anew. Returns the files."""
    is_live = _check_root(root)
    previous = _own_units(root)
    units, view = _plan(config, root)
    under(root, _UNITS).mkdir(parents=True, exist_ok=True)
    accounts = (f'u {USER} - "sightd object detection"', *(f"g {name} -" for name in GROUPS if name != USER))
    _run("systemd-sysusers", f"--root={root.absolute()}", "--inline", *accounts)
    for folder in view.writable:
        _make_folder(under(root, folder.resolve()), root, is_live=is_live)
    _hand_over_changes(config, root, is_live=is_live)
    if is_live and previous:
        _run("systemctl", "stop", *previous)
    _remove([name for name in previous if name not in units], root)
    for name, text in units.items():
        with write_atomically(under(root, _UNITS / name)) as file:
            os.fchmod(file.fileno(), 0o644)
            file.write(text.encode())
        link = _link(name, root)
        link.parent.mkdir(exist_ok=True)
        link.unlink(missing_ok=True)
        link.symlink_to(_UNITS / name)
    if is_live:
        _run("systemctl", "daemon-reload")
        _reset_failed()
        log.info("starting the service, which may have to download its model")
        _run("systemctl", "start", *units, advice='the units are installed, and "journalctl -u sightd" has the log')
    return [under(root, _UNITS / name) for name in units]


def uninstall(root: Path) -> list[Path]:
    """Removes the units and returns their paths. The user, configuration, downloads and events stay."""
    is_live = _check_root(root)
    names = _own_units(root)
    if is_live and names:
        _run("systemctl", "stop", *names)
        _reset_failed()
    _remove(names, root)
    if is_live and names:
        _run("systemctl", "daemon-reload")
    return [under(root, _UNITS / name) for name in names]


def _make_folder(folder: Path, root: Path, *, is_live: bool) -> None:
    """Makes an output's folder for the service, which cannot write in its parent."""
    if folder.exists():
        return
    umask = os.umask(0o022)
    try:
        folder.mkdir(0o750, parents=True)
    except OSError as cause:
        raise SightdError(f"cannot make {folder}: {cause.strerror}") from None
    finally:
        os.umask(umask)
    # FAT has no owners but those that it is mounted with.
    with contextlib.suppress(PermissionError):
        os.chown(folder, *(pwd.getpwnam(USER)[2:4] if is_live else _account_under(root)))


def _hand_over_changes(config: Path, root: Path, *, is_live: bool) -> None:
    """What was set on the page while the user ran this configuration by hand goes on in the service."""
    state = under(root, SERVICE_STATE)
    source, target = find_changes_file(config), changes_file(config, state)
    if source.exists() and not target.exists():
        for folder in (state, target.parent.parent, target.parent):
            _make_folder(folder, root, is_live=is_live)
        write_changes(target, read_changes(source))
        target.chmod(0o644)
        log.info("the service takes over the changes from the page in %s", source)


def _account_under(root: Path) -> tuple[int, int]:
    lines = under(root, Path("/etc/passwd")).read_text(errors="replace").splitlines()
    _, _, user, group, *_ = next(line for line in lines if line.startswith(f"{USER}:")).split(":")
    return int(user), int(group)


def _check_root(root: Path) -> bool:
    """Checks that `root` can be changed, and returns whether it is the running system's."""
    if not os.path.isdir(root):
        raise SightdError(f"--root: {root} is not a folder")
    if not root.samefile("/"):
        return False
    if os.geteuid():
        raise SightdError("only root may change the system's services; run this with sudo")
    if not os.path.isdir("/run/systemd/system"):
        raise SightdError('systemd does not run this machine; "sightd service install --print" shows the units')
    return True


def _own_units(root: Path) -> list[str]:
    present = [name for name in _TARGETS if os.path.lexists(under(root, _UNITS / name))]
    for path in (under(root, _UNITS / name) for name in present):
        if path.is_symlink() or not path.is_file() or not path.read_bytes().startswith(SIGNATURE.encode()):
            raise SightdError(f'"sightd service install" did not write {path}, so it is left alone; move it away first')
    return present


def _link(name: str, root: Path) -> Path:
    """The path of the link that "systemctl enable" would make."""
    return under(root, _UNITS / f"{_TARGETS[name]}.wants" / name)


def _remove(names: list[str], root: Path) -> None:
    for name in names:
        _link(name, root).unlink(missing_ok=True)
        under(root, _UNITS / name).unlink()


def _reset_failed() -> None:
    """Clears the units' failed state. It uses a pattern, since naming a unit that is not loaded is an error."""
    _run("systemctl", "reset-failed", "sightd.s*")


def _run(*command: str, advice: str = "") -> None:
    try:
        done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, errors="replace")
    except OSError as cause:
        raise SightdError(f"cannot run {command[0]}: {cause.strerror}; is systemd installed?") from None
    if done.returncode:
        reason = done.stderr.strip().partition("\n")[0].rstrip(".") or f"exit status {done.returncode}"
        raise SightdError("; ".join(filter(None, (f'"{" ".join(command[:2])}" failed: {reason}', advice))))
