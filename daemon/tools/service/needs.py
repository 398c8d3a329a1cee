"""What the service needs from this machine: this Python environment, and all that the configuration names."""

import contextlib
import os
import re
import site
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import sightd
from sightd.config.schema import Config
from sightd.config.secret_reader import CREDENTIAL_STORE
from sightd.config.tree import Entry, read_tree
from sightd.core.errors import ConfigError, excerpt
from sightd.core.files import noting_model_files, read_text
from sightd.core.limits import MAX_YAML_BYTES
from sightd.daemon.configuration import resolve_config
from sightd.daemon.tools.check import check_config
from sightd.daemon.tools.service.devices import DeviceAccess, device_access
from sightd.models.cards.resolve import export_metadata, resolve_card
from sightd.plugins.outputs.socket.output import SocketOptions
from sightd.plugins.outputs.socket.paths import SERVICE_SOCKET

ENVIRONMENT_FILE = Path("/etc/sightd/environment")


@dataclass(frozen=True)
class Needs:
    python: Path
    config: Path
    code: tuple[Path, ...]
    data: tuple[Path, ...]
    """The files and folders that the configuration names."""
    environment: Mapping[str, str]
    credentials: tuple[str, ...]
    socket: Path | None
    """The socket that systemd listens on. The daemon makes any others itself."""
    written: tuple[Path, ...] = ()
    """The folders that outputs are told to write in."""
    devices: DeviceAccess = DeviceAccess()  # noqa: RUF009
    serves_frigate: bool = False


def find_needs(config_path: Path, root: Path) -> Needs:
    """Lists what the service needs. Raises `ConfigError` for a configuration that it could not run."""
    config_path = config_path.absolute()
    tree, folder = read_tree(config_path), config_path.parent
    credentials, variables = (sorted(set(_secrets(tree, kind))) for kind in ("credential", "env"))
    with _service_secrets(config_path, root, credentials, variables):
        check_config(config_path)
        resolved = resolve_config(config_path)
    config = resolved.config
    sockets = _sockets(config)
    model_folders = _folders_in("SIGHTD_MODEL_PATH")
    own_packages = [Path(entry) for entry in sys.path if entry == site.getusersitepackages()]
    searched = {"PYTHONPATH": [*_folders_in("PYTHONPATH"), *own_packages], "SIGHTD_MODEL_PATH": model_folders}
    environment = {name: ":".join(map(str, folders)) for name, folders in searched.items() if folders}
    if _mentions_home(tree):
        # "~" must name the same folder for the service as it did for the check.
        environment["HOME"] = os.path.expanduser("~")
    return Needs(
        python=Path(sys.executable),
        config=config_path,
        code=(*_code(), *searched["PYTHONPATH"]),
        data=(
            *_model_files(tree, folder, config.engine.closer_model),
            *(path for card in resolved.engine_cards if card.runtime for path in _paths_in(card.runtime.options)),
            *model_folders,
            *_source_files(config),
            *(file for output in config.outputs for file in _read_files(output.options)),
            *(folder / os.path.expanduser(file) for file in _secrets(tree, "file")),
        ),
        devices=device_access(resolved.engine_cards),
        environment=environment,
        credentials=tuple(credentials),
        socket=sockets[0] if sockets else None,
        serves_frigate=any(output.name == "frigate" for output in config.outputs),
        written=(
            *(written for output in config.outputs for written in _written_folders(output.options)),
            *(path.parent for path in sockets[1:]),
        ),
    )


def under(root: Path, path: Path) -> Path:
    return root / path.relative_to("/")


@contextlib.contextmanager
def _service_secrets(config: Path, root: Path, credentials: list[str], variables: list[str]) -> Iterator[None]:
    """Sets the variables and credentials that the service will get, so that the check does not use this shell's."""
    credentials_folder, environment_file = under(root, CREDENTIAL_STORE), under(root, ENVIRONMENT_FILE)
    for name in credentials:
        if not re.fullmatch(r"\w[\w.@-]*", name, re.ASCII):
            raise ConfigError(
                f"{config}: the credential {excerpt(name)} needs a name of letters, digits, _, -, @ and ."
            )
        if not os.path.isfile(credentials_folder / name):
            problem = f"the service reads the credential {excerpt(name)} from {credentials_folder / name}"
            raise ConfigError(f"{config}: {problem}; put the password there, and run this as root")
    is_there = variables and os.path.lexists(environment_file)
    defined = _variables_in(read_text(environment_file, MAX_YAML_BYTES, ConfigError) if is_there else "")
    for name in variables:
        if name not in defined:
            raise ConfigError(f"{config}: the service gets {excerpt(name)} from {environment_file}; set it there")
    before = dict(os.environ)
    os.environ.update({name: defined[name] for name in variables}, CREDENTIALS_DIRECTORY=str(credentials_folder))
    try:
        yield
    finally:
        os.environ.clear()
        os.environ.update(before)


def _variables_in(text: str) -> dict[str, str]:
    """Parses an EnvironmentFile closely enough to systemd's way to check an option such as a URL."""
    lines = re.findall(r"(?m)^[ \t]*(\w+)[ \t]*=(.*)", text.replace("\\\n", "").replace("\0", ""))
    return {name: re.sub(r"""^(["'])(.*)\1$""", r"\2", value.strip()) for name, value in lines}


def _text(entry: Entry, key: str) -> Iterator[str]:
    if (found := entry.get(key)) and isinstance(found.value, str):
        yield found.value


def _section(tree: Entry, key: str) -> list[Entry]:
    """The options of each camera, or of each output."""
    section = tree.get(key)
    return [item for entry in section.as_dict().values() for item in entry.as_list()] if section else []


def _secrets(tree: Entry, kind: str) -> Iterator[str]:
    """The names of the secrets that cameras and outputs give as `{kind: name}`."""
    for owner in (*_section(tree, "cameras"), *_section(tree, "outputs")):
        for key, option in owner.as_dict().items():
            # A webhook's only header may well be called "env".
            for item in () if key == "headers" else option.as_list():
                if len(item.as_dict()) == 1:
                    yield from _text(item, kind)


def _mentions_home(entry: Entry) -> bool:
    if isinstance(entry.value, str):
        return entry.value.startswith("~/")
    return any(map(_mentions_home, entry.value if isinstance(entry.value, list) else entry.as_dict().values()))


def _folders_in(variable: str) -> list[Path]:
    return [Path(os.path.expanduser(part)).absolute() for part in os.environ.get(variable, "").split(":") if part]


def _code() -> Iterator[Path]:
    yield from map(Path, (sys.prefix, sys.base_prefix, sys.executable))
    # An editable install adds a folder by a .pth file, and sightd's own then links on to the checkout's folders.
    for folder in site.getsitepackages():
        for listing in Path(folder).glob("*.pth"):
            yield from (Path(line) for line in listing.read_text(errors="replace").splitlines() if line in sys.path[1:])
    package = Path(sightd.__file__).parent
    yield package
    yield from (child for child in package.iterdir() if child.is_symlink())


def _model_files(tree: Entry, folder: Path, closer_model: str | None) -> Iterator[Path]:
    owners = (tree, *_section(tree, "cameras"))
    for written in filter(None, {closer_model, *(model for owner in owners for model in _text(owner, "model"))}):
        # An ONNX file may keep its weights in others, which reading it opens.
        opened: list[Path] = []
        with noting_model_files(opened.append):
            files = resolve_card(written, folder).files
        yield from (*(files or ()), *opened)
        named = folder / os.path.expanduser(written)
        yield named
        if metadata := export_metadata(named):
            yield metadata
        elif named.suffix.lower() in (".yaml", ".yml"):
            yield from (named.parent / labels for labels in _text(read_tree(named), "labels"))


def _source_files(config: Config) -> Iterator[Path]:
    for camera in config.cameras:
        if camera.source.name in ("folder", "video"):
            yield Path(camera.address)
        if camera.record_source and camera.record_source.plugin.name == "video":
            yield Path(camera.record_source.address)
        yield from _paths_in(camera.source.options)


def _paths_in(options: Any) -> list[Path]:
    values = (getattr(options, field.name) for field in fields(options))
    return [value for value in values if isinstance(value, Path)]


def _read_files(options: Any) -> list[Path]:
    """Every path that the output does not write: certificates, keys, label maps."""
    paths, written = [] if isinstance(options, SocketOptions) else _paths_in(options), _written_folders(options)
    return [path for path in paths if not any(map(Path(os.path.abspath(path)).is_relative_to, written))]


def _written_folders(options: Any) -> list[Path]:
    folders = options.written_folders() if hasattr(options, "written_folders") else []
    return [Path(os.path.abspath(folder)) for folder in folders]


def _sockets(config: Config) -> list[Path]:
    """The socket outputs' paths. One that names no path comes first, since it takes whatever systemd passes in."""
    paths = [output.options.path for output in config.outputs if isinstance(output.options, SocketOptions)]
    return [Path(os.path.abspath(path or SERVICE_SOCKET)) for path in sorted(paths, key=bool)]
