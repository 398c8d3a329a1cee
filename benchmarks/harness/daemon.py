"""A daemon for a benchmark to watch, and what its processes hold."""

import contextlib
import json
import mmap
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import sightd

_PRESENT, _FILE_PAGE = 1 << 63, 1 << 61


@dataclass(frozen=True)
class Daemon:
    pid: int
    socket: Path

    def family(self) -> list[int]:
        children = (path.read_text().split() for path in Path(f"/proc/{self.pid}/task").glob("*/children"))
        return [self.pid, *(int(pid) for pids in children for pid in pids)]

    def shared_megabytes(self) -> float:
        """What its processes hold alone, and once each page of a file that any of them has mapped.

        That is their proportional set size on a machine where no other program shares their libraries.
        """
        family = self.family()
        pages = {page for pid in family for page in file_pages(pid)}
        return sum(megabytes(pid, "Anonymous") for pid in family) + len(pages) * mmap.PAGESIZE / 1e6


def file_pages(pid: int) -> Iterator[tuple[str, str, int]]:
    """The device, inode and page number of each resident page of a file or of shared memory."""
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, _, offset, device, inode = line.split()[:5]
            if inode != "0":
                first, end = (int(address, 16) // mmap.PAGESIZE for address in span.split("-"))
                entries = memoryview(os.pread(pagemap.fileno(), 8 * (end - first), 8 * first)).cast("Q")
                for number, entry in enumerate(entries, int(offset, 16) // mmap.PAGESIZE):
                    if entry & _PRESENT and entry & _FILE_PAGE:
                        yield device, inode, number


def megabytes(pid: int, field: str) -> float:
    return int(re.findall(rf"^{field}:\s*(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[0]) * 1024 / 1e6


@contextlib.contextmanager
def running(
    model: str,
    threads: int,
    cameras: Mapping[str, object],
    *,
    quiet: bool = False,
    python: str = sys.executable,
    state: Path | None = None,
    **outputs: object,
) -> Iterator[Daemon]:
    """From its `hello` on. It has a socket beside the other outputs."""
    with tempfile.TemporaryDirectory() as folder:
        config, path = Path(folder, "sightd.yaml"), Path(folder, "sightd.sock")
        settings = {"model": model, "backend": "native", "threads": threads, "cameras": cameras}
        config.write_text(json.dumps(settings | {"outputs": {"socket": {"path": str(path)}, **outputs}}))
        command = python, "-P", "-m", "sightd", "run", config
        environment = os.environ | {"XDG_STATE_HOME": str(state or folder), "STATE_DIRECTORY": ""}
        with subprocess.Popen(command, env=environment, stderr=subprocess.DEVNULL if quiet else None) as process:
            try:
                next(iter(sightd.subscribe(path, wait=60)))
                yield Daemon(process.pid, path)
            finally:
                process.terminate()


def looping(video: Path, **more: object) -> dict[str, object]:
    return {"source": str(video.absolute()), "loop": True, **more}
