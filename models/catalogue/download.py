"""Fetches a pinned file. It appears under its name only when every byte is right."""

import hashlib
import http.client
import logging
import os
import urllib.request
from pathlib import Path
from typing import BinaryIO

from tqdm import tqdm

from sightd.core.errors import DownloadError
from sightd.core.files import remove_abandoned_writes, write_atomically
from sightd.models.catalogue.entries import RemoteFile

log = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 30
_CHUNK_BYTES = 256 << 10


class _MirrorError(Exception):
    pass


def download(remote: RemoteFile, destination: Path) -> None:
    """Tries each mirror in turn. `SIGHTD_MODEL_MIRROR` replaces them all with `<mirror>/<model>/<file>`."""
    own = os.environ.get("SIGHTD_MODEL_MIRROR")
    urls = (f"{own.rstrip('/')}/{destination.parent.name}/{remote.name}",) if own else remote.mirrors
    remove_abandoned_writes(destination.parent)
    failures = []
    for url in urls:
        try:
            with write_atomically(destination) as file:
                _fetch(url, remote, file)
            return
        except _MirrorError as failure:
            failures.append(f"  {url}: {failure}")
    raise DownloadError(
        "\n".join(
            [
                f"cannot download {remote.name}:",
                *failures,
                f"fetch it elsewhere (SHA-256 {remote.sha256}) and put it at {destination}, "
                f"or at {destination.parent.name}/{remote.name} under a folder in SIGHTD_MODEL_PATH",
            ]
        )
    )


def _fetch(url: str, remote: RemoteFile, file: BinaryIO) -> None:
    log.info("downloading %s", url)
    digest, length = hashlib.sha256(), 0
    progress = tqdm(desc=remote.name, total=remote.length, unit="B", unit_scale=True, disable=None)
    with progress, _open(url) as response:
        while chunk := _read(response):
            if (length := length + len(chunk)) > remote.length:
                raise _MirrorError(f"it sends more than the {remote.length:,} bytes expected")
            file.write(chunk)
            digest.update(chunk)
            progress.update(len(chunk))
    if length != remote.length:
        raise _MirrorError(f"it sent {length:,} bytes of {remote.length:,}")
    if digest.hexdigest() != remote.sha256:
        raise _MirrorError(f"its file is another one, with the SHA-256 {digest.hexdigest()}")


def _open(url: str) -> http.client.HTTPResponse:
    try:
        response: http.client.HTTPResponse = urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS)
    except (OSError, ValueError, http.client.HTTPException) as cause:
        raise _MirrorError(cause) from None
    return response


def _read(response: http.client.HTTPResponse) -> bytes:
    """Keeps network errors apart from disk errors, which no other mirror would cure."""
    try:
        return response.read(_CHUNK_BYTES)
    except (OSError, http.client.HTTPException) as cause:
        raise _MirrorError(cause) from None
