"""Caches binaries and measurements for one device and driver. An unreadable or damaged entry is a miss."""

import contextlib
import hashlib
import json
import os
import re
from typing import Any

from sightd.backends.opencl.device import Device
from sightd.core.errors import SightdError
from sightd.core.files import cache_root, open_file, remove_abandoned_writes, write_atomically

FORMAT_VERSION = 1
MAX_BYTES = 256 << 20
_MAX_ENTRY_BYTES = 32 << 20
_CHECKSUM_BYTES = hashlib.sha256().digest_size


def digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:32]


class DeviceCache:
    """An entry is one file: the SHA-256 of its name and content, and then the content."""

    def __init__(self, device: Device) -> None:
        label = re.sub(r"[^a-z0-9]+", "-", device.name.lower())[:40].strip("-")
        identity = digest(device.name, device.platform, device.driver)[:12]
        self.folder = cache_root() / "opencl" / f"v{FORMAT_VERSION}" / f"{label}-{identity}"

    def read(self, name: str) -> bytes | None:
        try:
            with open_file(self.folder / name, SightdError) as file:
                checksum, content = file.read(_CHECKSUM_BYTES), file.read(_MAX_ENTRY_BYTES)
        except (SightdError, OSError):
            return None
        # A driver may crash on a damaged binary, so it must never see one.
        return content if checksum == _checksum(name, content) else None

    def write(self, name: str, content: bytes) -> bool:
        try:
            with write_atomically(self.folder / name) as file:
                file.write(_checksum(name, content) + content)
        except SightdError:
            return False
        return True

    def is_writable(self) -> bool:
        return self.write("writable", b"")

    def read_json(self, name: str) -> Any:
        return json.loads(self.read(name) or "null")

    def write_json(self, name: str, value: object) -> bool:
        return self.write(name, json.dumps(value).encode())

    def prune(self) -> None:
        """Removes the oldest binaries of any device until the rest fit, as each new driver leaves its own behind."""
        with contextlib.suppress(OSError):
            remove_abandoned_writes(self.folder)
            files = {path: path.stat() for path in self.folder.parent.glob("*/*.bin")}
            excess = sum(status.st_size for status in files.values()) - MAX_BYTES
            for path in sorted(files, key=lambda file: files[file].st_mtime):
                if excess <= 0:
                    break
                os.unlink(path)
                excess -= files[path].st_size


def _checksum(name: str, content: bytes) -> bytes:
    return hashlib.sha256(name.encode() + content).digest()
