"""Formats messages for people to read."""

import os
import shlex
import shutil
import sys

from sightd.core.errors import printable
from sightd.core.messages import Message


def describe_detections(message: Message) -> str:
    found = ", ".join(map(describe_detection, message["detections"])) or "nothing"
    return found + (" (still)" if message.get("skipped") else "")


def describe_detection(found: Message) -> str:
    edges = " ".join(f"{edge:.0f}" for edge in found["box"])
    track = f" #{found['track']}" if "track" in found else ""
    zones = f" in {' and '.join(found['zones'])}" if found.get("zones") else ""
    return f"{found['label']} {found['score']:.2f} [{edges}]{track}{zones}"


def print_line(text: str) -> None:
    """Prints without control characters, since names from files and other programs must not control the terminal."""
    print(printable(text))


def program_name() -> str:
    """Returns the command that runs this same program, whose environment may not be on the PATH."""
    if os.path.basename(sys.argv[0]) != "sightd":
        return f"{shlex.quote(sys.executable)} -m sightd"
    on_path = shutil.which("sightd")
    return "sightd" if on_path and os.path.samefile(on_path, sys.argv[0]) else shlex.quote(sys.argv[0])
