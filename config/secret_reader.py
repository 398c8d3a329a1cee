"""Reads a secret from the YAML, a variable, a file or a credential. No error message quotes it."""

import os
import re
import unicodedata
from pathlib import Path

from sightd.config.tree import Entry
from sightd.core.errors import ConfigError
from sightd.core.files import read_text
from sightd.core.secret import Secret

MAX_SECRET_BYTES = 4096
# Where the installed unit loads credentials from. Reading them there lets root check a configuration by hand.
CREDENTIAL_STORE = Path("/etc/sightd/credentials")

_FORMS = "expected text in single quotes, {env: NAME}, {file: PATH} or {credential: NAME}"


def read_secret(entry: Entry, folder: Path) -> Secret:
    """Reads the secret that `entry` gives or names. A relative path starts at `folder`."""
    match entry.plain():
        case str(text):
            return _checked(_from_yaml(text, entry), "it")
        case {"env": str(name), **others} if not others:
            return _checked(_from_environment(name), f"the variable {name}")
        case {"file": str(name), **others} if not others:
            return _from_file(folder / os.path.expanduser(name))
        case {"credential": str(name), **others} if not others:
            return _from_file(_credential_path(name))
    raise ConfigError(_FORMS)


def _from_yaml(text: str, entry: Entry) -> str:
    if entry.may_be_cut:
        raise ConfigError('YAML ends a value at " #", and between braces at a comma; put it in single quotes')
    if re.fullmatch(r"\$\{\w+\}", text):
        raise ConfigError("to take it from the environment, write {env: NAME}")
    return text.rstrip("\n")


def _from_environment(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*", name):
        raise ConfigError('"env" takes the name of a variable, with no $, as in {env: DOOR_PASSWORD}')
    if not (text := os.environ.get(name, "").rstrip("\r\n")):
        raise ConfigError(f"the environment variable {name} is {'empty' if name in os.environ else 'not set'}")
    return text


def _credential_path(name: str) -> Path:
    if not re.fullmatch(r"\w[\w.@-]*", name):
        raise ConfigError('"credential" takes the name that the unit gives it; for a path, write {file: PATH}')
    path = Path(os.environ.get("CREDENTIALS_DIRECTORY") or CREDENTIAL_STORE) / name
    if not os.path.exists(path):
        raise ConfigError(
            f'there is no credential "{name}" in {path.parent} that this user can read; '
            f'save it as {CREDENTIAL_STORE / name} and run "sightd service install" again'
        )
    return path


def _from_file(path: Path) -> Secret:
    lines = [line for line in read_text(path, MAX_SECRET_BYTES, ConfigError).split("\n") if line.strip()]
    if len(lines) != 1:
        raise ConfigError(f"{path} holds {len(lines) or 'no'} lines of text; it must hold the secret alone, on one")
    if lines[0] != lines[0].strip():
        raise ConfigError(
            f"{path} has a space before or after its text; remove it, or if the secret really has one, "
            "give it in the environment or in quotes"
        )
    return _checked(lines[0], str(path))


def _checked(text: str, origin: str) -> Secret:
    # Controls, invisible marks such as a second byte order mark, and bytes that were not UTF-8.
    if any(unicodedata.category(char) in ("Cc", "Cf", "Cs") for char in text):
        raise ConfigError(f"{origin} holds a line break, an invisible character or text that is not UTF-8")
    if len(text.encode()) > MAX_SECRET_BYTES:
        raise ConfigError(f"{origin} is longer than the limit of {MAX_SECRET_BYTES:,} bytes")
    return Secret(text)
