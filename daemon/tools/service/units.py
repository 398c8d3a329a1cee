"""Fills in the shipped unit files with this machine's paths."""

import re
from pathlib import Path

import sightd
from sightd.config.secret_reader import CREDENTIAL_STORE
from sightd.core.errors import SightdError, printable
from sightd.daemon.tools.service.needs import Needs
from sightd.daemon.tools.service.sandbox import View, is_hidden

SERVICE, SOCKET = "sightd.service", "sightd.socket"
SIGNATURE = '# Written by "sightd service install", which replaces it. Make changes with "systemctl edit".\n'
_SHIPPED = Path(sightd.__file__).with_name("systemd")
_BEFORE_FRIGATE = (
    "# Frigate gives up for good if its first handshake waits 30 s, so containers start once sightd answers.",
    "Before=docker.service podman-restart.service frigate.service",
)


def render_units(needs: Needs, view: View) -> dict[str, str]:
    """Returns each unit's text by its name."""
    service = _shipped(SERVICE)
    # With the colon, a $ is a plain character. -P keeps the working folder from hiding a module.
    command = f"{_quoted(needs.python, prefix=':')} -P -m sightd run {_quoted(needs.config)}"
    own = [
        f"ExecStart={command}",
        *(f"Environment={_quoted(f'{name}={value}', is_path=False)}" for name, value in needs.environment.items()),
        # With the dash, the daemon gets to say which file has gone.
        *(f"BindReadOnlyPaths={_quoted(path, prefix='-')}" for path in view.mounts),
        *(
            f"{'BindPaths' if is_hidden(path) else 'ReadWritePaths'}={_quoted(path, prefix='-')}"
            for path in view.writable
        ),
        *(f"DeviceAllow={_quoted(device)} rw" for device in needs.devices.allowed),
        *(f"SupplementaryGroups={group}" for group in needs.devices.groups),
        *(f"LoadCredential={name}:{CREDENTIAL_STORE / name}" for name in needs.credentials),
    ]
    service = _replace(service, "ExecStart=.*", own)
    if needs.serves_frigate:
        service = _replace(service, r"\[Unit\]", ["[Unit]", *_BEFORE_FRIGATE])
    if not view.follows_edits:
        service = _replace(service, "ExecReload=.*", ["# No reload: it could not see an edit of the configuration."])
    if needs.socket is None:
        return {SERVICE: _replace(service, r"(#.*\n)?.*sightd\.socket.*", [])}
    address = _quoted(needs.socket)[1:-1]
    return {SERVICE: service, SOCKET: _replace(_shipped(SOCKET), "ListenStream=.*", [f"ListenStream={address}"])}


def _shipped(name: str) -> str:
    return SIGNATURE + (_SHIPPED / name).read_text().partition("\n")[2]


def _replace(unit: str, pattern: str, lines: list[str]) -> str:
    return re.sub(rf"(?m)^{pattern}\n", lambda _: "".join(f"{line}\n" for line in lines), unit)


def _quoted(value: Path | str, prefix: str = "", *, is_path: bool = True) -> str:
    """Quotes a value for a unit. Characters that some settings cannot escape are refused."""
    text = str(value)
    if not text.isprintable() or re.search(r"""["'\\]""", text) or (is_path and ":" in text):
        problem = "a quote, a backslash, a colon or a control character"
        raise SightdError(f"a systemd unit cannot name {printable(text)}, which holds {problem}; rename it")
    return f'"{prefix}{text.replace("%", "%%")}"'
