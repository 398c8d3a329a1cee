"""Reading what users saved, and writing files whole or not at all."""

import contextlib
import fcntl
import io
import json
import os
import stat
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path

from sightd.core.errors import ModelError, SightdError

StrPath = str | os.PathLike[str]

_on_model_file: ContextVar[Callable[[Path], object] | None] = ContextVar("on_model_file", default=None)


@contextlib.contextmanager
def noting_model_files(note: Callable[[Path], object]) -> Iterator[None]:
    """Calls `note` before the block opens a file with `ModelError` as its error, as every format's reader does."""
    token = _on_model_file.set(note)
    try:
        yield
    finally:
        _on_model_file.reset(token)


def open_file(path: Path, error: type[SightdError]) -> io.BufferedReader:
    """Opens a regular file. A pipe or a device is refused, as reading it might never end."""
    if error is ModelError and (note := _on_model_file.get()):
        note(path)
    try:
        mode = path.stat().st_mode
        if not stat.S_ISREG(mode):
            raise error(f"{path} is {'a folder, ' if stat.S_ISDIR(mode) else ''}not a file")
        return path.open("rb")
    except OSError as cause:
        raise error(f"cannot read {path}: {cause.strerror}") from None
    except ValueError:
        raise error(f"{str(path)!a} cannot be a file's name here") from None


def read_text(path: Path, limit: int, error: type[SightdError]) -> str:
    """The text of a file of at most `limit` bytes, with no byte order mark and with LF line ends."""
    with open_file(path, error) as file:
        data = file.read(limit + 1)
    if len(data) > limit:
        raise error(f"{path} is larger than the limit of {limit:,} bytes for such a file")
    try:
        return decode(data)
    except UnicodeDecodeError as cause:
        line = cause.object.count(b"\n", 0, cause.start) + 1
        raise error(f"{path}:{line}: the text's encoding is not UTF-8; save the file as UTF-8") from None


def decode(data: bytes, errors: str = "strict") -> str:
    """Decodes UTF-8 or UTF-16, drops a byte order mark and turns line ends into LF."""
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


@contextlib.contextmanager
def write_atomically(path: Path, mode: int = 0o666, *, flush: bool = True) -> Iterator[io.BufferedWriter]:
    """Yields a file that takes the place of `path` only when the block ends without an error.

    Without `flush`, a power cut soon afterwards may leave it empty.
    """
    partial = _partial_beside(path)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            with contextlib.suppress(OSError):
                fcntl.flock(file, fcntl.LOCK_EX)
            yield file
            file.flush()
            if flush:
                os.fsync(file.fileno())
            partial.replace(path)
    except OSError as cause:
        raise SightdError(f"cannot write {path}: {cause.strerror or cause}") from None
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def link_atomically(source: Path, path: Path) -> None:
    """Makes `path` a hard link to `source`, in place of any file that is there. Raises `OSError`."""
    os.link(source, partial := _partial_beside(path))
    try:
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _partial_beside(path: Path) -> Path:
    return path.parent / f".sightd-{os.urandom(6).hex()}.part"


def remove_abandoned_writes(folder: Path) -> None:
    """Removes the partial files that a power cut left. One that is still being written is locked, and stays."""
    for partial in folder.glob(".sightd-*.part"):
        with contextlib.suppress(OSError), partial.open("rb") as file:
            if partial.stat().st_size:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                partial.unlink()


def as_path(value: StrPath, meaning: str) -> Path:
    try:
        return Path(value)
    except TypeError:
        raise SightdError(f"{meaning} must be text or a path, not {value!r}") from None


def sha256_of(path: Path, error: type[SightdError]) -> str:
    # Most cameras need no hash, and are spared OpenSSL's memory.
    import hashlib

    with open_file(path, error) as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def cache_root() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")).absolute() / "sightd"
